"""A node's view of the file system: the host's, with its own /etc, /run, /sys, /var/lib and /var/log."""

import os
from pathlib import Path

from hostplane.machines.node import cgroups, enclosure, kernel, settings
from hostplane.machines.node.spec import Folder, Record

_SCRATCH = Path("/run/node")


def build(folder: Folder, record: Record, groups: list[cgroups.Group]) -> None:
    """Call in the node's private mount namespace, once its network and cgroup namespaces are there."""
    kept = {"/var/lib": folder.var_lib, "/var/log": folder.var_log, "/etc/kubernetes": folder.etc_kubernetes}
    programs = {f"{settings.PROGRAMS}/{name}": Path(path) for name, path in record.programs.items()}
    # Opened first, because they may lie in a folder that is about to be covered.
    sources = {Path(target): os.open(source, os.O_PATH) for target, source in (kept | programs).items()}
    files = settings.node_files(record, enclosure.identity(folder.path))

    kernel.mount("tmpfs", "/run", "tmpfs", options="mode=755")
    _overlay_etc()
    for target, descriptor in sources.items():
        _bind(Path(f"/proc/self/fd/{descriptor}"), target)
        os.close(descriptor)
    for name, text in files.items():
        _replace(Path(name), text)
    for name, value in settings.HOST_WIDE_SYSCTLS.items():
        _replace(_SCRATCH / "sysctl" / name, f"{value}\n")
        kernel.mount(_SCRATCH / "sysctl" / name, f"/proc/sys/{name}", flags=kernel.BIND)
    kernel.unmount_tree("/sys")
    kernel.mount("sysfs", "/sys", "sysfs")
    cgroups.mount(groups)
    # Every mount was made private, so these peer groups are new and nothing propagates to the host.
    kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.SHARED)


def _overlay_etc() -> None:
    upper, work = _SCRATCH / "etc", _SCRATCH / "etc-work"
    upper.mkdir(parents=True)
    work.mkdir()
    kernel.mount("overlay", "/etc", "overlay", options=f"lowerdir=/etc,upperdir={upper},workdir={work}")
    for hosts_own in (Path("/etc/cni"), Path("/etc/containerd")):
        hosts_own.mkdir(exist_ok=True)
        kernel.mount("tmpfs", hosts_own, "tmpfs", options="mode=755")


def _bind(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        target.mkdir(exist_ok=True)
    else:
        target.touch()
    kernel.mount(source, target, flags=kernel.BIND)


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # a symbolic link could lead to one of the host's files
    path.write_text(text)
