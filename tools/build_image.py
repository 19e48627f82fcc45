"""Build the operator's image as an OCI archive, with no container engine.

    python -m tools.build_image registry.example/hostplane:1 hostplane.tar

The image holds this machine's Python and C libraries, so build it on Linux, for the same architecture.
"""

import argparse
import asyncio
import inspect
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

from hostplane import __version__, files
from hostplane.errors import HostplaneError
from hostplane.programs import catalog, oci

ROOT = Path(__file__).resolve().parent.parent
_PYTHON = f"python{sysconfig.get_python_version()}"
_LIBRARY = f"/usr/local/lib/{_PYTHON}"
_PACKAGES = "/opt/hostplane"
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_UNUSED = (
    "__pycache__",
    "site-packages",
    "test",
    "config-*",
    "ensurepip",
    "idlelib",
    "lib2to3",
    "*tkinter*",
    "turtle*",
)

CONFIG = {
    "Entrypoint": ["hostplane"],
    "User": "65532:65532",
    "Env": [f"PYTHONPATH={_PACKAGES}", f"SSL_CERT_FILE={_CA_BUNDLE}", "HOME=/tmp", "HOSTPLANE_PROGRAMS=/usr/local/bin"],
}


def dependency_layer() -> Path:
    """Python, the libraries, helm and the CA bundle. Slow and needs the network, so it is cached."""
    helm = asyncio.run(catalog.ensure(["helm"]))["helm"]
    link = oci.remembered(
        inspect.getsource(_build_dependencies),
        _UNUSED,
        _project()["dependencies"],
        (ROOT / "constraints.txt").read_text(),
        sys.version,
        helm.version,
        Path(_CA_BUNDLE).read_bytes(),
    )
    if not link.exists():
        print("Building the image's dependency layer", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            oci.remember(link, _build_dependencies(Path(scratch), helm.path))
    return link.resolve()


def source_layer(folder: Path) -> Path:
    """hostplane itself, as it is in the working tree."""
    project = _project()
    module, function = project["scripts"]["hostplane"].split(":")
    script = f"#!/usr/local/bin/python3\nimport sys\nfrom {module} import {function}\nsys.exit({function}())\n"
    metadata = f"Metadata-Version: 2.1\nName: hostplane\nVersion: {__version__}\n"
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, "hostplane")
        shutil.copytree(ROOT / "src/hostplane", package, ignore=shutil.ignore_patterns("__pycache__"))
        _compile(package, f"{_PACKAGES}/hostplane")
        contents = {
            f"{_PACKAGES}/hostplane": package,
            f"{_PACKAGES}/hostplane-{__version__}.dist-info/METADATA": metadata.encode(),
            "/usr/local/bin/hostplane": script.encode(),
        }
        return oci.layer(contents, folder)


def _build_dependencies(scratch: Path, helm: Path) -> Path:
    library, packages, interpreter = scratch / "library", scratch / "packages", Path(sys.executable).resolve()
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=shutil.ignore_patterns(*_UNUSED))
    options = [
        "--no-compile",
        "--only-binary=:all:",
        f"--constraint={ROOT / 'constraints.txt'}",
        f"--target={packages}",
    ]
    _run(sys.executable, "-m", "pip", "install", "--quiet", *options, *_project()["dependencies"])
    shutil.rmtree(packages / "bin", ignore_errors=True)
    _compile(library, _LIBRARY)
    _compile(packages, _PACKAGES)
    shared = oci.libraries([interpreter, helm, *scratch.rglob("*.so")])
    contents = {
        **{name: path for name, path in shared.items() if not path.is_relative_to(scratch)},
        _LIBRARY: library,
        _PACKAGES: packages,
        "/usr/local/bin/python3": interpreter,
        "/usr/local/bin/python": oci.Link("python3"),
        "/usr/local/bin/helm": helm,
        _CA_BUNDLE: Path(_CA_BUNDLE),
        "/etc/passwd": b"root:x:0:0::/root:/sbin/nologin\nhostplane:x:65532:65532::/tmp:/sbin/nologin\n",
        "/etc/group": b"root:x:0:\nhostplane:x:65532:\n",
        "/etc/nsswitch.conf": b"hosts: files dns\n",
    }
    return oci.layer(contents, oci.cache())


def _compile(folder: Path, path_in_image: str) -> None:
    # Files in a layer have no times, and a read-only root could not keep what Python compiles later.
    _run(
        sys.executable, "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "-d", path_in_image, str(folder)
    )


def _run(*command: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": "0"})
    if result.returncode:
        raise HostplaneError(f"{command[2]} failed:\n{result.stdout}{result.stderr}")


def _project() -> dict:
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", help="the image's full name, with its tag")
    parser.add_argument("archive", type=Path, help="the file to write")
    arguments = parser.parse_args()
    if not arguments.archive.parent.is_dir():
        parser.error(f"there is no folder {arguments.archive.parent}")
    try:
        with tempfile.TemporaryDirectory() as scratch, files.replacing(arguments.archive) as file:
            oci.write_archive(file, arguments.name, [dependency_layer(), source_layer(Path(scratch))], CONFIG)
    except (HostplaneError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
