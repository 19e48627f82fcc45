"""Talking to a home's supervisor, in lines of JSON over a socket in that private folder."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from hostplane import files
from hostplane.errors import HostplaneError
from hostplane.programs import logs, processes
from hostplane.programs.program import Program, State

LOCK = "supervisor.lock"
MAX_LINE = 64 * 2**20
_START_SECONDS = 30

States = dict[str, dict[str, State]]
"""By group, then by program."""


class Request(msgspec.Struct):
    verb: Literal["put", "remove", "watch", "stop"]
    group: str = ""
    programs: list[Program] = []


class Answer(msgspec.Struct):
    states: States = {}
    error: str = ""


class SupervisorGoneError(HostplaneError):
    pass


def groups_folder(home: Path) -> Path:
    return home / "clusters"


@contextmanager
def socket_path(home: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, and a home's may be longer."""
    with files.opened(home) as folder:
        yield f"/proc/self/fd/{folder}/supervisor.sock"


class Supervision:
    """With an `owner`, a supervisor that we start stops everything when that process ends, however it ends."""

    def __init__(self, home: Path, *, owner: int | None = None, disposable: bool = False) -> None:
        self.home = home
        self._child: processes.Process | None = None
        self._options = [f"--owner={owner}"] * bool(owner) + ["--disposable"] * disposable

    async def start(self) -> None:
        """Make sure that it runs."""
        log, child = self.home / "supervisor.log", None
        command = [sys.executable, "-Pm", "hostplane.programs.supervisor", str(self.home), *self._options]
        deadline = asyncio.get_running_loop().time() + _START_SECONDS
        while await self.states("-") is None:
            if asyncio.get_running_loop().time() > deadline or (child and child.poll()):
                raise HostplaneError(f"the supervisor does not start: {logs.last_words(logs.tail(log))}")
            if child is None or child.returncode == 0:  # it found the lock still held by one that was stopping
                child = processes.detach(command, {}, self.home, log)
            await asyncio.sleep(0.005)
        if child and child.poll() is None:
            self._child = processes.Process(child.pid, child)

    async def stop(self) -> None:
        """Stop every program, also those that a killed supervisor left, and wait until they are gone."""
        if self.home.exists() and (await self.states("-") is not None or self._has_survivors()):
            await self.start()
            with suppress(SupervisorGoneError):
                await self._ask(Request("stop"))
            if self._child:
                await self._child.ended.wait()

    async def put(self, group: str, programs: list[Program]) -> dict[str, State]:
        return (await self._change(Request("put", group, programs)))[group]

    async def remove(self, group: str) -> None:
        """Kill the group's programs and delete its folder."""
        await self._change(Request("remove", group))

    async def states(self, group: str) -> dict[str, State] | None:
        """None if no supervisor runs."""
        try:
            return (await self._ask(Request("watch", group)))[group]
        except SupervisorGoneError:
            return None

    async def watch(self, group: str = "") -> AsyncGenerator[States, None]:
        """The states of one group or of all, and then of each group that changes."""
        async with self._send(Request("watch", group)) as reader:
            while True:
                yield _decode(await reader.readline())

    async def _change(self, request: Request) -> States:
        try:
            return await self._ask(request)
        except SupervisorGoneError:
            await self.start()
            return await self._ask(request)

    async def _ask(self, request: Request) -> States:
        async with self._send(request) as reader:
            return _decode(await reader.readline())

    @asynccontextmanager
    async def _send(self, request: Request) -> AsyncIterator[asyncio.StreamReader]:
        try:
            with socket_path(self.home) as path:
                reader, writer = await asyncio.open_unix_connection(path, limit=MAX_LINE)
            try:
                writer.write(msgspec.json.encode(request) + b"\n")
                yield reader
            finally:
                writer.close()
        except (ConnectionError, FileNotFoundError, NotADirectoryError):
            raise SupervisorGoneError("the supervisor is not running") from None

    def _has_survivors(self) -> bool:
        found = list(processes.survivors(groups_folder(self.home)))
        for *_, process in found:
            process.release()
        return bool(found)


def _decode(line: bytes) -> States:
    if not line.endswith(b"\n"):
        raise ConnectionResetError
    answer = msgspec.json.decode(line, type=Answer)
    if answer.error:
        raise HostplaneError(answer.error)
    return answer.states
