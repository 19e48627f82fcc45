"""Run a function as PID 1 of new namespaces, so that nothing it starts can outlive it.

Processes, mounts and network devices end with the namespaces, even after SIGKILL. Cgroups do not, so
they are listed in the enclosure's folder before they are made, and `release` needs nothing else.
"""

import contextlib
import hashlib
import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NoReturn

import msgspec

from hostplane import files
from hostplane.errors import HostplaneError
from hostplane.machines.node import cgroups, kernel

SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
"""Blocked in PID 1, which takes them with `signal.sigwait`."""

_STOP_SECONDS = 10
_SENT_BY_KERNEL = 0x80


class _Cgroups(msgspec.Struct, kw_only=True):
    format: Literal[1] = 1
    paths: list[str]


def identity(folder: Path) -> str:
    return hashlib.sha256(bytes(folder.resolve())).hexdigest()[:12]


def runner(folder: Path) -> int | None:
    """The process that is in `run` for this folder."""
    return kernel.lock_holder(folder / "run.lock")


def run(folder: Path, init: Callable[[list[cgroups.Group]], int]) -> int:
    """Call `init` in new PID and mount namespaces and cgroups, pass signals on to it, and return its status.

    The caller must have one thread, and can start no process afterwards.
    """
    if not kernel.hold_lock(folder / "run.lock"):
        raise HostplaneError(f"{folder} is already running")
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    release(folder)
    groups = cgroups.plan(f"hostplane-{identity(folder)}")
    files.write_private(folder / "cgroups.json", msgspec.json.encode(_Cgroups(paths=[str(g.path) for g in groups])))
    try:
        parent = os.pidfd_open(os.getpid())
        kernel.unshare(kernel.NEW_PID)
        child = os.fork()
        if child == 0:
            _be_init(parent, groups, init)
        return wait_for(child)
    finally:
        cgroups.remove([group.path for group in groups])  # the folder may have been deleted meanwhile
        release(folder)


def stop(folder: Path) -> None:
    """End what runs for this folder, from any process. Follow it with `release`."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        if (pid := runner(folder)) is None:
            break
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, request)
        deadline = time.monotonic() + _STOP_SECONDS
        while runner(folder) == pid and time.monotonic() < deadline:
            time.sleep(0.01)


def release(folder: Path) -> None:
    """Remove the cgroups of an earlier run, with any process still in them."""
    record = folder / "cgroups.json"
    try:
        paths = msgspec.json.decode(record.read_bytes(), type=_Cgroups).paths
    except FileNotFoundError:
        return
    # A copied folder names the original's cgroups.
    cgroups.remove([path for path in map(Path, paths) if path.name == f"hostplane-{identity(folder)}"])
    record.unlink(missing_ok=True)


def reap() -> Iterator[tuple[int, int]]:
    """The PID and exit status of each child that has ended. PID 1 must collect orphans too."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            yield ended[0], status if status >= 0 else 128 - status


def wait_for(child: int) -> int:
    """The child's exit status. Until then, signals are passed on to it."""
    while (status := dict(reap()).get(child)) is None:
        received = signal.sigwaitinfo(SIGNALS)
        control_c = received.si_signo == signal.SIGINT and received.si_code == _SENT_BY_KERNEL  # it has that too
        if received.si_signo != signal.SIGCHLD and not control_c:
            os.kill(child, received.si_signo)
    return status


def _be_init(parent: int, groups: list[cgroups.Group], init: Callable[[list[cgroups.Group]], int]) -> NoReturn:
    status = 1
    try:
        kernel.die_with_parent()
        parent_ended, _, _ = select.select([parent], [], [], 0)
        if not parent_ended:
            cgroups.enter(groups)
            kernel.unshare(kernel.NEW_MOUNT)
            kernel.mount("none", "/", flags=kernel.RECURSIVE | kernel.PRIVATE)
            kernel.mount("proc", "/proc", "proc")
            status = init(groups)
    except (HostplaneError, OSError) as error:
        print(error, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)
