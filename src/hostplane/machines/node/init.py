"""A node's PID 1: sets the node up, then keeps containerd and kubelet running."""

import os
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from hostplane.errors import HostplaneError
from hostplane.machines.node import cgroups, enclosure, filesystem, kernel, network, settings
from hostplane.machines.node.spec import Folder, NodeSpec

_POLL_SECONDS = 0.05
_RESTART_SECONDS = 1
_STOP_SECONDS = 3


def run_node(path: Path) -> int:
    folder = Folder(path)
    folder.read()  # refuse a folder that holds no node before making anything in it
    os.umask(0o022)
    return enclosure.run(folder.path, partial(_init, folder))


@dataclass
class _Daemon:
    pid: int | None = None
    not_before: float = 0

    @property
    def due(self) -> bool:
        return self.pid is None and time.monotonic() >= self.not_before

    def start(self, command: list[str]) -> None:
        name = command[0]
        log = (os.POSIX_SPAWN_OPEN, 1, f"/var/log/{name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.not_before = time.monotonic() + _RESTART_SECONDS
        self.pid = os.posix_spawn(
            f"{settings.PROGRAMS}/{name}",
            command,
            settings.ENVIRONMENT,
            file_actions=[log, (os.POSIX_SPAWN_DUP2, 1, 2)],
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores them, and containers would inherit that
            setsid=True,
        )


def _init(folder: Folder, groups: list[cgroups.Group]) -> int:
    record = folder.read()
    archives = [Path(archive).open("rb") for archive in record.spec.image_archives]  # noqa: SIM115
    ready_lock = Path(f"/proc/self/fd/{os.open(folder.path, os.O_PATH)}", folder.ready_lock.name)
    os.chdir("/")
    cgroups.become_root(groups)
    kernel.unshare(kernel.NEW_UTS | kernel.NEW_IPC)
    socket.sethostname(record.spec.name)
    network.connect(folder.path, record)
    filesystem.build(folder, record, groups)

    containerd = _Daemon()
    containerd.start(["containerd"])
    while not Path(settings.CONTAINERD_SOCKET).exists():
        if containerd.pid in dict(enclosure.reap()):
            raise HostplaneError(f"containerd did not start: see {folder.var_log / 'containerd.log'}")
        time.sleep(0.01)
    for archive in archives:
        _import_image(archive)
    kernel.hold_lock(ready_lock)
    _supervise(record.spec, containerd)
    return 0


def _import_image(archive: BinaryIO) -> None:
    with archive:
        result = subprocess.run(settings.IMPORT_IMAGE, stdin=archive, capture_output=True, env=settings.ENVIRONMENT)
    if result.returncode:
        raise HostplaneError(f"cannot import {archive.name}: {result.stderr.decode(errors='replace').strip()}")


def _supervise(spec: NodeSpec, containerd: _Daemon) -> None:
    kubelet = _Daemon()
    config, flags = Path(settings.KUBELET_CONFIG), Path(settings.KUBELET_FLAGS)
    daemons = [containerd, kubelet]
    while True:
        if containerd.due:
            containerd.start(["containerd"])
        # `kubeadm join` writes these files and then waits for somebody to start kubelet.
        if kubelet.due and config.exists() and flags.exists() and (flags_text := flags.read_text()):
            kubelet.start(settings.kubelet_command(spec, flags_text))
        if not _wait(daemons, 3600 if containerd.pid and kubelet.pid else _POLL_SECONDS):
            break
    # Pods are not asked: they end with the PID namespace, as in a power cut.
    for daemon in daemons:
        if daemon.pid:
            os.kill(daemon.pid, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_SECONDS
    while any(daemon.pid for daemon in daemons) and time.monotonic() < deadline:
        _wait(daemons, _POLL_SECONDS)


def _wait(daemons: list[_Daemon], seconds: float) -> bool:
    """Sleep until something happens, and note which daemons ended. False if we were told to stop."""
    received = signal.sigtimedwait(enclosure.SIGNALS, seconds)
    ended = dict(enclosure.reap())
    for daemon in daemons:
        if daemon.pid in ended:
            daemon.pid = None
    return received is None or received.si_signo == signal.SIGCHLD
