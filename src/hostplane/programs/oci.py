"""OCI images made from files, with no container engine. The same files always give the same digests."""

import hashlib
import io
import json
import os
import platform
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from hostplane import files
from hostplane.errors import HostplaneError
from hostplane.programs import catalog

PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ARCHITECTURE, _LOADER = {
    "x86_64": ("amd64", "/lib64/ld-linux-x86-64.so.2"),
    "aarch64": ("arm64", "/lib/ld-linux-aarch64.so.1"),
}.get(platform.machine(), (platform.machine(), ""))
_MEDIA = "application/vnd.oci.image"


@dataclass(frozen=True)
class Link:
    target: str


Contents = Mapping[str, Path | bytes | Link]
"""By path in the image: a file or folder to copy, a file's content, or a symbolic link."""


def cache() -> Path:
    return files.private_folder(catalog.cache_folder() / "images")


def libraries(programs: Iterable[Path]) -> dict[str, Path]:
    """The loader and the shared libraries that these files need, placed where the loader looks by default."""
    # Some Go programs need the loader although ldd calls them static.
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    needed = re.findall(r"^\t([^/\s]+) => (/.+) \(0x", listing, re.MULTILINE)
    return {_LOADER: Path(_LOADER)} | {f"/usr/lib/{name}": Path(path) for name, path in needed}


def layer(contents: Contents, folder: Path) -> Path:
    """Write a layer into `folder`, named by its digest."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "layer")
        with tarfile.TarFile(path, "w", copybufsize=2**20) as tar:
            for name, source in _entries(contents):
                _add(tar, name, source)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        files.flush(path)
        return path.replace(folder / digest)


def remembered(*inputs: object) -> Path:
    """Where to keep a link to the layer that these inputs give. This file's own text counts as one of them."""
    return cache() / f"inputs-{_digest(Path(__file__).read_bytes() + repr(inputs).encode())}"


def remember(link: Path, made: Path) -> None:
    temporary = link.with_suffix(f".{os.getpid()}")
    temporary.symlink_to(made.name)
    temporary.replace(link)


def cached_layer(contents: Contents) -> Path:
    """`layer`, which reads no file again until its size or time changes."""
    link = remembered([(name, _fingerprint(source)) for name, source in _entries(contents)])
    if not link.exists():
        remember(link, layer(contents, cache()))
    return link.resolve()


def cached_archive(name: str, layers: Sequence[Path], config: Mapping[str, Any]) -> Path:
    path = cache() / f"{_digest(repr((name, [each.name for each in layers], config)).encode())}.tar"
    if not path.exists():
        with files.replacing(path) as file:
            write_archive(file, name, layers, config)
    return path


def write_archive(
    file: BinaryIO, name: str, layers: Sequence[Path], config: Mapping[str, Any], *, omit: Collection[Path] = ()
) -> None:
    """`config` holds OCI fields such as Entrypoint. Layers in `omit` must already be where the archive is imported."""
    blobs: dict[str, Path | bytes] = {each.name: each for each in layers if each not in omit}

    def describe(kind: str, document: object) -> dict[str, Any]:
        content = json.dumps(document).encode()
        blobs[_digest(content)] = content
        return {"mediaType": f"{_MEDIA}.{kind}.v1+json", "digest": f"sha256:{_digest(content)}", "size": len(content)}

    described = [
        {"mediaType": f"{_MEDIA}.layer.v1.tar", "digest": f"sha256:{each.name}", "size": each.stat().st_size}
        for each in layers
    ]
    image = {
        "architecture": _ARCHITECTURE,
        "os": "linux",
        "config": {**config, "Env": [PATH, *config.get("Env", [])]},
        "rootfs": {"type": "layers", "diff_ids": [each["digest"] for each in described]},
    }
    body = {"mediaType": f"{_MEDIA}.manifest.v1+json", "config": describe("config", image), "layers": described}
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
    index = {
        "schemaVersion": 2,
        "manifests": [describe("manifest", {"schemaVersion": 2} | body) | {"annotations": names}],
    }
    with tarfile.TarFile(fileobj=file, mode="w", copybufsize=2**20) as tar:
        _add(tar, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
        _add(tar, "index.json", json.dumps(index).encode())
        for digest, blob in blobs.items():
            _add(tar, f"blobs/sha256/{digest}", blob)


def _entries(contents: Contents) -> Iterator[tuple[str, Path | bytes | Link | None]]:
    """Every file and folder (None), each folder before what it holds."""
    found: dict[PurePosixPath, Path | bytes | Link | None] = {}
    for name, source in contents.items():
        if isinstance(source, Path) and not source.exists():
            raise HostplaneError(f"cannot put {source} into an image: it does not exist")
        if isinstance(source, Path) and source.is_dir():
            found |= {PurePosixPath(name, p.relative_to(source)): p for p in source.rglob("*") if p.is_file()}
        else:
            found[PurePosixPath(name)] = source
    found |= {parent: None for path in found for parent in path.parents[:-1]} | {PurePosixPath("/tmp"): None}
    return ((str(path).lstrip("/"), found[path]) for path in sorted(found))


def _add(tar: tarfile.TarFile, name: str, source: Path | bytes | Link | None) -> None:
    entry = tarfile.TarInfo(name)
    match source:
        case None:
            entry.type, entry.mode = tarfile.DIRTYPE, 0o1777 if name == "tmp" else 0o755
            tar.addfile(entry)
        case Link(target):
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            tar.addfile(entry)
        case bytes():
            entry.size, entry.mode = len(source), 0o755 if source.startswith(b"#!") else 0o644
            tar.addfile(entry, io.BytesIO(source))
        case Path():
            status = source.stat()
            entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            with source.open("rb") as file:
                tar.addfile(entry, file)


def _fingerprint(source: Path | bytes | Link | None) -> object:
    if not isinstance(source, Path):
        return source
    status = source.stat()
    return str(source), status.st_size, status.st_mtime_ns, status.st_mode


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
