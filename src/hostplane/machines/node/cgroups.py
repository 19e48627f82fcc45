"""A cgroup subtree for one node, on cgroup v1 or v2.

The tests run on v1. On v2, starting and removing a node have been tried; controllers, kubelet and pods have not.
There, as runc does, we enable the root group's controllers for its children, and leave them enabled.
"""

import contextlib
import errno
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from hostplane.errors import HostplaneError
from hostplane.machines.node import kernel

ROOT = Path("/sys/fs/cgroup")
_REMOVAL_SECONDS = 60


@dataclass(frozen=True)
class Group:
    controllers: str
    """As /proc/self/cgroup lists them (`cpu,cpuacct`, `name=systemd`); empty on v2."""
    path: Path


def plan(name: str) -> list[Group]:
    """Where the subtree goes in each hierarchy."""
    if (ROOT / "cgroup.controllers").exists():
        # On v2 a group with processes in it, such as ours, cannot give controllers to children.
        return [Group("", ROOT / name)]
    return plan_v1(name, Path("/proc/self/cgroup").read_text(), Path("/proc/self/mountinfo").read_text())


def plan_v1(name: str, memberships: str, mountinfo: str) -> list[Group]:
    """Below the caller's own groups, so that limits on the caller bind the node too."""
    mounts = [fields for line in mountinfo.splitlines() if (fields := line.split())[-3] == "cgroup"]
    groups = []
    for membership in memberships.splitlines():
        _, controllers, own = membership.split(":", 2)
        for _, _, _, root, mount_point, *_, options in mounts:
            if set(controllers.split(",")) <= set(options.split(",")) and Path(own).is_relative_to(root):
                groups.append(Group(controllers, mount_point / Path(own).relative_to(root) / name))
                break
    return groups


def enter(groups: list[Group]) -> None:
    """Make the groups and move this process into them."""
    for group in groups:
        if not group.controllers:
            _delegate(group.path.parent)
        _move_into(group)


def become_root(groups: list[Group]) -> None:
    """Make the entered groups the root of a cgroup namespace, and step aside so that kubelet can manage it."""
    kernel.unshare(kernel.NEW_CGROUP)
    for group in groups:
        _move_into(Group(group.controllers, group.path / "system"))
        if not group.controllers:
            _delegate(group.path)


def mount(groups: list[Group]) -> None:
    for group in groups:
        if not group.controllers:
            kernel.mount("cgroup2", ROOT, "cgroup2")
            return
    kernel.mount("tmpfs", ROOT, "tmpfs", options="mode=755")
    for group in groups:
        name = group.controllers.removeprefix("name=")
        (ROOT / name).mkdir()
        kernel.mount("cgroup", ROOT / name, "cgroup", options=group.controllers)
        for alias in set(name.split(",")) - {name}:
            (ROOT / alias).symlink_to(name)


def remove(paths: list[Path]) -> None:
    """Kill every process in these subtrees, and remove them."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while busy := [path for path in paths if not _try_removing(path)]:
        if time.monotonic() > deadline:
            raise HostplaneError(f"processes in the cgroup {busy[0]} do not end")
        time.sleep(0.02)


def _move_into(group: Group) -> None:
    group.path.mkdir()
    if "cpuset" in group.controllers.split(","):
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (group.path / setting).write_text((group.path.parent / setting).read_text())
    # On v1, `tasks` moves our one thread without the machine-wide lock that `cgroup.procs` waits for.
    (group.path / ("tasks" if group.controllers else "cgroup.procs")).write_text("0")


def _delegate(path: Path) -> None:
    control = path / "cgroup.subtree_control"
    for controller in set((path / "cgroup.controllers").read_text().split()) - set(control.read_text().split()):
        try:
            control.write_text(f"+{controller}")
        except OSError as error:
            cause = "processes run directly in it" if error.errno == errno.EBUSY else error.strerror
            raise HostplaneError(f"cannot enable the {controller} controller in the cgroup {path}: {cause}") from None


def _try_removing(path: Path) -> bool:
    for folder, _, names in os.walk(path, topdown=False):
        group = Path(folder)
        try:
            for pid in map(int, (group / "cgroup.procs").read_text().split()):
                if pid > 0:  # 0 stands for a process outside our PID namespace
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            if "freezer.state" in names:  # on v1 a frozen process cannot die
                (group / "freezer.state").write_text("THAWED")
            group.rmdir()
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT, errno.ENODEV):
                raise
    return not path.exists()
