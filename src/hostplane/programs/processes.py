"""Starting a process, and finding it again after the supervisor has been restarted.

No process id is stored. A program carries its folder in its environment, and is signalled through a pidfd, which goes
on meaning that one process whatever becomes of its id.
"""

import asyncio
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_FOLDER, _FINGERPRINT = "SUPERVISED_BY_HOSTPLANE", "SUPERVISED_FINGERPRINT"
# Anything else could change what a program does, as ETCD_*, KUBECONFIG and AZURE_* would.
_INHERITED = re.compile(r"PATH|HOME|LANG|TMPDIR|PYTHONPATH|XDG_\w+|SSL_CERT_\w+|(?i:(https?|no)_proxy)")


class Process:
    def __init__(self, pid: int, child: subprocess.Popen[bytes] | None = None) -> None:
        self.pid, self._child = pid, child
        self.ended = asyncio.Event()
        self._descriptor = os.pidfd_open(pid)
        asyncio.get_running_loop().add_reader(self._descriptor, self._reap)

    @property
    def ending(self) -> str:
        """How it ended. Only a process's parent learns that."""
        status = self._child.returncode if self._child else None
        if status is None:
            return "exited"
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    async def stop(self, grace: float) -> None:
        if grace:
            self._signal(signal.SIGTERM)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.ended.wait(), grace)
        self._signal(signal.SIGKILL)
        await self.ended.wait()

    def release(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)
        self.ended.set()

    def _signal(self, number: int) -> None:
        if not self.ended.is_set():
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._descriptor, number)

    def _reap(self) -> None:
        if self._child:
            # Until it is waited for, its id cannot be reused, so this reaches only what it left behind.
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
        self.release()


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}


def detach(command: Sequence[str], env: Mapping[str, str], folder: Path, log: Path) -> subprocess.Popen[bytes]:
    """Start a process that outlives us and our terminal. It writes its log itself, so nobody need read a pipe."""
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        return subprocess.Popen(
            command,
            env={**inherited_environment(), **env},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            umask=0o077,
        )


def start(command: Sequence[str], env: Mapping[str, str], folder: Path, log: Path, fingerprint: str) -> Process:
    child = detach(command, {**env, _FOLDER: str(folder), _FINGERPRINT: fingerprint}, folder, log)
    return Process(child.pid, child)


def survivors(root: Path) -> Iterator[tuple[Path, str, Process]]:
    """The folder, fingerprint and process of each running program that was started in a folder under `root`."""
    for pid in (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()):
        if (marks := _marks(pid)) and marks[0].is_relative_to(root):
            with suppress(ProcessLookupError):
                process = Process(pid)
                if _marks(pid) == marks:  # the id was not reused before the pidfd was opened
                    yield *marks, process
                else:
                    process.release()


def _marks(pid: int) -> tuple[Path, str] | None:
    """A program's children inherit its environment, but do not lead its session. Other users' are not believed."""
    try:
        environment = Path(f"/proc/{pid}/environ")
        if os.getsid(pid) != pid or environment.stat().st_uid != os.geteuid():
            return None
        entries = os.fsdecode(environment.read_bytes()).split("\0")
    except OSError:
        return None
    values = dict(entry.partition("=")[::2] for entry in entries)
    return (Path(values[_FOLDER]), values.get(_FINGERPRINT, "")) if _FOLDER in values else None
