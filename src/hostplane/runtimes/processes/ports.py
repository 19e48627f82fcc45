"""Handing out ports that stay a cluster's own, even while it is stopped."""

import os
import random
import socket
from contextlib import suppress
from pathlib import Path

import platformdirs

from hostplane import files
from hostplane.errors import HostplaneError

LOOPBACK = "127.0.0.1"
_PORTS = range(12000, 30000)  # below NodePorts, and below those that Linux gives to outgoing connections
_SWEPT = 16  # entries of the ledger that each claim checks, so that it never grows far beyond what is in use


def claim(owner: Path, wanted: int = 0) -> int:
    """A free port, reserved for as long as the folder `owner` exists."""
    ledger = _ledger(owner)
    entries = list(ledger.iterdir())
    for entry in random.sample(entries, min(len(entries), _SWEPT)):
        _drop_if_stale(entry)
    for port in [wanted] if wanted else random.sample(_PORTS, 1000):
        entry = ledger / str(port)
        if _is_free(port):
            _drop_if_stale(entry)
            with suppress(FileExistsError):
                entry.symlink_to(owner)
                return port
    if wanted:
        raise HostplaneError(f"the port {wanted} is in use, or belongs to a cluster that still exists")
    raise HostplaneError(f"no port is free between {_PORTS[0]} and {_PORTS[-1]}")


def _drop_if_stale(entry: Path) -> None:
    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (pathlib's fails on a private folder)
        entry.unlink(missing_ok=True)


def _ledger(owner: Path) -> Path:
    """A symlink for each port, shared by all of the user's homes. An account without a home folder has one per home."""
    try:
        return files.private_folder(platformdirs.user_state_path("hostplane") / "ports")
    except OSError:
        return files.private_folder(owner.parent.parent / "ports")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the program that will listen does
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
