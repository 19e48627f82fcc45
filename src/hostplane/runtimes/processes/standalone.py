"""A cluster that no operator looks after, with its record in a file: the embedded management cluster, or a test's."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from hostplane import files
from hostplane.components import plan, record
from hostplane.components.kubernetes import LEAN_HEAP
from hostplane.components.plan import Plan
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.components.workload import Workload
from hostplane.programs import catalog
from hostplane.programs.program import Program
from hostplane.runtimes.processes.folder import ClusterFolder
from hostplane.runtimes.processes.limits import CONTROL_PLANE


class Standalone:
    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path / "record.json"

    def load(self) -> Record | None:
        return record.decode(self._file.read_bytes(), str(self._file)) if self._file.exists() else None

    async def prepare(
        self,
        wanted: Record,
        *,
        without: Collection[str] = (),
        more_ports: Sequence[str] = (),
        progress: catalog.Progress | None = None,
    ) -> tuple[Site, Plan, list[Program]]:
        """Fetch the programs, reserve ports, and make and store the keys."""
        found = await catalog.ensure(CONTROL_PLANE, wanted.version, progress)
        folder = ClusterFolder(self._path)
        site = folder.site(wanted.spec, found["etcd"], more_ports)
        planned = plan.make(wanted, site)
        files.write_private(self._file, wanted.encode())
        return site, planned, folder.programs([_quick(each) for each in planned.workloads if each.name not in without])


def _quick(workload: Workload) -> Workload:
    """Somebody always waits for such a cluster, and there are never many, so it trades memory for a quicker start."""
    return replace(workload, env={name: value for name, value in workload.env.items() if name not in LEAN_HEAP})
