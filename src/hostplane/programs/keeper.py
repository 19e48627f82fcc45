"""Keeping one program running."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from hostplane import files
from hostplane.programs import logs, probing, processes
from hostplane.programs.processes import Process
from hostplane.programs.program import Folder, Program, State

GRACE = 10  # seconds between SIGTERM and SIGKILL
_FIRST_BACKOFF, _LAST_BACKOFF = 0.1, 15.0
_STEADY_AFTER = 10  # seconds of running after which the backoff starts afresh
_PROBE_PERIOD = 5
_HUNG_AFTER = 60


class Keeper:
    """Starts the program once `prerequisites` returns, and again, with backoff, whenever it ends or hangs."""

    def __init__(
        self,
        folder: Folder,
        program: Program,
        prerequisites: Callable[[Program], Awaitable[None]],
        changed: Callable[[], None],
        survivor: tuple[str, Process] | None = None,
    ) -> None:
        self.folder, self.program = folder, program
        # A survivor counts as ready until a probe says otherwise, so that a restart of ours shows in no status.
        self.state = State(program.fingerprint, ready=survivor is not None and survivor[0] == program.fingerprint)
        self._prerequisites, self._changed = prerequisites, changed
        self._running = survivor
        self._task = asyncio.create_task(self._keep())

    def update(self, program: Program) -> None:
        restart = program.fingerprint != self.program.fingerprint
        self.program = program
        if restart:
            self._task.cancel()
            self.state = State(program.fingerprint)
            self._task = asyncio.create_task(self._keep())
        else:
            self._write_files()

    async def stop(self, grace: float) -> None:
        self._task.cancel()
        if self._running:
            await self._running[1].stop(grace)

    async def _keep(self) -> None:
        if self._running and self._running[0] != self.program.fingerprint:
            await self._running[1].stop(GRACE)
        backoff = _FIRST_BACKOFF
        while True:
            began, offset = time.monotonic(), logs.size(self.folder.log)
            try:
                process = await self._process()
                await self._follow(process, offset)
                problem = f"{process.ending}: {self._last_words(offset)}"
            except OSError as error:
                problem = f"cannot start: {error}"
            steady = self.state.ready and time.monotonic() - began > _STEADY_AFTER
            self._set(pid=0, ready=False, crashes=self.state.crashes + 1, problem=problem)
            backoff = _FIRST_BACKOFF if steady else min(backoff * 2, _LAST_BACKOFF)
            await asyncio.sleep(backoff)

    async def _process(self) -> Process:
        if self._running and not self._running[1].ended.is_set():
            self._write_files()
            self._set(pid=self._running[1].pid)
            return self._running[1]
        await self._prerequisites(self.program)
        self._write_files()
        program = self.program
        process = processes.start(program.command, program.env, self.folder.path, self.folder.log, program.fingerprint)
        self._running = program.fingerprint, process
        self._set(pid=process.pid, starts=self.state.starts + 1)
        return process

    async def _follow(self, process: Process, offset: int) -> None:
        """Probe it until it ends: eagerly at first, as every start waits on the answer."""
        alive = unready_since = time.monotonic()
        while not process.ended.is_set():
            probe = self.program.probe
            if await probing.answers(self.program, probe.ready, probe.says):
                self._set(ready=True, crashes=0, problem="")
                alive = unready_since = time.monotonic()
                pause = float(_PROBE_PERIOD)
            else:
                waited = time.monotonic() - unready_since
                pause = min(max(waited / 50, 0.02), 1) if waited > _PROBE_PERIOD else 0.02
                self._set(ready=False)
                if waited > _STEADY_AFTER and not self.state.problem:
                    self._set(problem=f"is not ready: {self._last_words(offset)}")
                if waited > _STEADY_AFTER and await probing.answers(self.program, probe.live):
                    alive = time.monotonic()
                if time.monotonic() - alive > _HUNG_AFTER:
                    await process.stop(grace=0)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.ended.wait(), pause)
            with suppress(OSError):  # a full disk must not end supervision
                logs.rotate(self.folder.log)

    def _write_files(self) -> None:
        for folder in (self.folder.path, self.folder.files, self.folder.data):
            files.private_folder(folder)
        for name, content in self.program.files.items():
            files.write_private(self.folder.files / name, content.encode(), durable=False)
        for path in self.folder.files.iterdir():
            if path.name not in self.program.files and path.is_file():
                path.unlink()

    def _last_words(self, offset: int) -> str:
        return logs.last_words(logs.tail(self.folder.log, offset))

    def _set(self, **changes: Any) -> None:
        state = msgspec.structs.replace(self.state, **changes)
        if state != self.state:
            self.state = state
            self._changed()
