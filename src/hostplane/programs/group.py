"""The programs of one cluster, which start and stop in order."""

import asyncio
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from hostplane import files, formats
from hostplane.programs.keeper import GRACE, Keeper
from hostplane.programs.processes import Process
from hostplane.programs.program import Folder, Group, Program, State

STORED = "programs.json"


class GroupKeeper:
    def __init__(self, folder: Path, changed: Callable[[], None]) -> None:
        self._folder, self._report = folder, changed
        self._keepers: dict[str, Keeper] = {}
        self._change = asyncio.Event()
        self._reported: dict[str, State] = {}
        self._busy = asyncio.Lock()

    def states(self) -> dict[str, State]:
        return {name: keeper.state for name, keeper in self._keepers.items()}

    def resume(self, survivors: dict[Path, tuple[str, Process]]) -> None:
        """Run what is stored in the folder, taking out of `survivors` those that already do."""
        for program in self._stored():
            self._keep(program, survivors.pop(self._folder / program.name, None))

    async def put(self, programs: list[Program]) -> None:
        """Run these and no others. Those that are dropped keep their data."""
        async with self._busy:
            if not self._keepers:
                self._stored()  # what cannot be read is not overwritten either
            files.write_private(files.private_folder(self._folder) / STORED, msgspec.json.encode(Group(programs)))
            await self._stop(self._keepers.keys() - {program.name for program in programs}, GRACE)
            for program in programs:
                if keeper := self._keepers.get(program.name):
                    keeper.update(program)
                else:
                    self._keep(program, None)
            self._changed()

    async def stop(self, grace: float = GRACE) -> None:
        """Until the next `resume`."""
        async with self._busy:
            await self._stop(set(self._keepers), grace)

    async def remove(self) -> None:
        (self._folder / STORED).unlink(missing_ok=True)
        await self.stop(grace=0)
        if self._folder.exists():
            await asyncio.to_thread(shutil.rmtree, self._folder)

    def _stored(self) -> list[Program]:
        path = self._folder / STORED
        return formats.decode(path.read_bytes(), Group, path).programs if path.exists() else []

    def _keep(self, program: Program, survivor: tuple[str, Process] | None) -> None:
        folder = Folder(self._folder, program.name)
        self._keepers[program.name] = Keeper(folder, program, self._prerequisites, self._changed, survivor)

    async def _prerequisites(self, program: Program) -> None:
        def is_far_enough(state: State) -> bool:
            return state.ready or (program.patient and state.pid != 0 and not state.crashes)

        while not all(is_far_enough(self._keepers[name].state) for name in program.after if name in self._keepers):
            await self._change.wait()

    async def _stop(self, names: Collection[str], grace: float) -> None:
        waiting = {name: self._keepers[name] for name in names}
        while waiting:
            needed = {name for keeper in waiting.values() for name in keeper.program.after}
            now = [waiting.pop(name) for name in waiting.keys() - needed]
            await asyncio.gather(*(keeper.stop(GRACE if keeper.program.cleans_up else grace) for keeper in now))
        for name in names:
            del self._keepers[name]

    def _changed(self) -> None:
        # The operator answers every report with a `put`, so one that changes nothing must not be reported.
        if (states := self.states()) != self._reported:
            self._reported = states
            self._change.set()
            self._change = asyncio.Event()
            self._report()
