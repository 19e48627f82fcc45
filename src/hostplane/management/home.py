"""The folder that holds the embedded management cluster and every cluster that it hosts."""

import json
import os
from pathlib import Path

import platformdirs

from hostplane import __version__, files
from hostplane.programs import catalog
from hostplane.programs.program import Folder
from hostplane.programs.supervision import Supervision, groups_folder

MANAGEMENT = "management"  # the name of its group of programs
OPERATOR = "operator"


class Home:
    def __init__(self) -> None:
        self.path = Path(os.environ.get("HOSTPLANE_HOME") or platformdirs.user_data_dir("hostplane")).resolve()
        self.kubeconfig = self.path / "kubeconfig"
        self.started_with = self.path / "started-with.json"
        self.lock = self.path / "management.lock"
        self.choice = self.path / "use.json"
        owner = os.environ.get("HOSTPLANE_OWNER_PID", "")
        self.supervision = Supervision(self.path, owner=int(owner) if owner.isdigit() else None)

    def group(self, name: str) -> Path:
        return groups_folder(self.path) / name

    def log(self, group: str, program: str) -> Path:
        return Folder(self.group(group), program).log

    async def is_up(self) -> bool:
        """Whether the operator is at work, and as it would be started now."""
        states = await self.supervision.states(MANAGEMENT)
        running = states is not None and OPERATOR in states and states[OPERATOR].ready
        return running and self.started_with.exists() and json.loads(self.started_with.read_bytes()) == self.settings()

    async def stop(self) -> None:
        if self.path.is_dir():
            async with files.locked(self.lock):
                await self.supervision.stop()
                from hostplane.machines.local import leftovers  # no other command needs it

                await leftovers.stop(*groups_folder(self.path).glob("*"))

    def settings(self) -> dict[str, str]:
        """The operator's environment. The operator restarts when this changes."""
        folders = filter(None, os.environ.get("HOSTPLANE_PROGRAMS", "").split(os.pathsep))
        return {
            "HOSTPLANE_HOME": str(self.path),
            "HOSTPLANE_CACHE": str(catalog.cache_folder()),
            "HOSTPLANE_PROGRAMS": os.pathsep.join(str(Path(folder).absolute()) for folder in folders),
            "HOSTPLANE_OWNER_PID": os.environ.get("HOSTPLANE_OWNER_PID", ""),
            "HOSTPLANE_VERSION": __version__,
        }
