"""Linux calls that Python 3.11 lacks, and locks that tell who holds them."""

import ctypes
import fcntl
import os
import signal
import struct
from pathlib import Path

NEW_MOUNT, NEW_CGROUP, NEW_UTS, NEW_IPC = 0x20000, 0x2000000, 0x4000000, 0x8000000
NEW_PID, NEW_NET = 0x20000000, 0x40000000
BIND, RECURSIVE, PRIVATE, SHARED = 0x1000, 0x4000, 0x40000, 0x100000
_DETACH = 2
_SET_PARENT_DEATH_SIGNAL = 1
_FLOCK = struct.Struct("hhqqi4x")

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot {action}: {os.strerror(code)}")


def unshare(namespaces: int) -> None:
    _check(_libc.unshare(namespaces), "make namespaces")


def enter(namespace: int) -> None:
    """Move this thread into the namespace with this file descriptor."""
    _check(_libc.setns(namespace, 0), "enter a namespace")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    result = _libc.mount(
        os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    )
    _check(result, f"mount {target}")


def unmount_tree(target: str) -> None:
    _check(_libc.umount2(target.encode(), _DETACH), f"unmount {target}")


def die_with_parent(how: signal.Signals = signal.SIGKILL) -> None:
    _check(_libc.prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(how)), "follow the parent process")


def hold_lock(path: Path) -> bool:
    """Lock until this process ends; children do not inherit it. False if another process holds it."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return False
    return True


def lock_holder(path: Path) -> int | None:
    """The other process that holds the lock. Unlike a PID file, this is never stale."""
    try:
        with path.open("rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    except FileNotFoundError:
        return None
    kind, *_, pid = _FLOCK.unpack(answer)
    # The kernel gives 0 for a process outside our PID namespace.
    return pid if kind != fcntl.F_UNLCK and pid > 0 else None
