"""The images that a machine needs before it can pull any, made from programs that are already here."""

import asyncio
from pathlib import Path

from hostplane.components.local_settings import PAUSE_IMAGE, AddOns
from hostplane.programs import catalog, oci
from hostplane.programs.node_requirements import FETCHED, find_program

_IPTABLES = [f"{family}{verb}" for family in ("iptables", "ip6tables") for verb in ("", "-save", "-restore")]
_IPTABLES_EXTENSIONS = ("lib/*/xtables/*.so", "lib/xtables/*.so", "lib64/xtables/*.so")


async def archives(add_ons: AddOns) -> list[Path]:
    found = await catalog.ensure(FETCHED, add_ons.version)
    return await asyncio.to_thread(_build, add_ons, found)


def _build(add_ons: AddOns, found: dict[str, catalog.Found]) -> list[Path]:
    # With SIGCHLD ignored, the kernel reaps the orphans of a pod that shares its PID namespace.
    pause = ["/bin/env", "--ignore-signal=CHLD", "/bin/sleep", "infinity"]
    made = [
        _image(PAUSE_IMAGE, {"/bin/env": _host("env"), "/bin/sleep": _host("sleep")}, Entrypoint=pause, User="65535")
    ]
    if add_ons.kube_proxy:
        made.append(_image(add_ons.kube_proxy, {"/usr/local/bin/kube-proxy": found["kube-proxy"].path, **_iptables()}))
    if add_ons.coredns:
        made.append(_image(add_ons.coredns, {"/coredns": found["coredns"].path}, Entrypoint=["/coredns"]))
    return made


def _iptables() -> oci.Contents:
    """The host's, so that kube-proxy writes to the same tables as the CNI plugins. It is one program of many names."""
    extensions = {str(path): path for pattern in _IPTABLES_EXTENSIONS for path in Path("/usr").glob(pattern)}
    names = {f"/usr/sbin/{name}": oci.Link("xtables-multi") for name in _IPTABLES}
    return {"/usr/sbin/xtables-multi": _host("iptables"), **names, **extensions}


def _host(program: str) -> Path:
    return Path(find_program(program) or program)


def _image(name: str, contents: oci.Contents, **config: object) -> Path:
    libraries = oci.libraries(each for each in contents.values() if isinstance(each, Path))
    return oci.cached_archive(name, [oci.cached_layer({**libraries, **contents})], config)
