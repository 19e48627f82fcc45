"""The process runtime."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from hostplane.api import reasons
from hostplane.api.cluster import Spec
from hostplane.components.site import Site
from hostplane.components.workload import Workload
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.kube.objects import is_deleting
from hostplane.programs import catalog
from hostplane.programs.supervision import Supervision, SupervisorGoneError, groups_folder
from hostplane.runtimes.processes import limits
from hostplane.runtimes.processes.folder import ClusterFolder
from hostplane.runtimes.processes.health import health_of
from hostplane.runtimes.processes.limits import CONTROL_PLANE
from hostplane.runtimes.runtime import STOPPED, BlockedError, Health, Hosted, id_of

log = logging.getLogger(__name__)


class ProcessRuntime:
    def __init__(self, client: Client, supervision: Supervision) -> None:
        self.on_change: Callable[[str], None] = lambda _: None
        self._client, self._supervision = client, supervision
        self._fetches: dict[str, asyncio.Task[object]] = {}
        self._problem: str | None = None

    async def run(self) -> None:
        """The supervisor restarts the operator, and the operator restarts the supervisor."""
        while True:
            try:
                async for states in self._supervision.watch():
                    self._problem = None
                    for group in states:
                        self.on_change(group)
            except SupervisorGoneError as error:
                log.warning("%s; starting it", error)
                self._problem = str(error)
                await self._supervision.start()

    def problems(self) -> list[str | None]:
        return [self._problem]

    def check(self, spec: Spec) -> None:
        limits.check(spec)

    def preferred_versions(self) -> tuple[str, ...]:
        return limits.preferred_versions()

    async def site(self, cluster: Hosted) -> Site:
        etcd = self._programs(cluster)["etcd"]
        return ClusterFolder(self._path(cluster.id)).site(cluster.record.spec, etcd)

    async def sync(self, cluster: Hosted, site: Site, workloads: Sequence[Workload]) -> dict[str, Health]:
        states = await self._supervision.put(cluster.id, ClusterFolder(self._path(cluster.id)).programs(workloads))
        return {each.name: STOPPED if each.stopped else health_of(each.name, states[each.name]) for each in workloads}

    def reach(self, cluster: Hosted, site: Site, config: Config, name: str) -> Config:
        return config

    async def remove(self, namespace: Object) -> None:
        """The namespace is not waited for: Kubernetes takes five seconds over it, and nothing runs in it."""
        name = namespace["metadata"]["name"]
        await self._supervision.remove(id_of(name))
        if not is_deleting(namespace):
            await self._client.delete(kinds.NAMESPACE, name)

    def _path(self, cluster_id: str) -> Path:
        return groups_folder(self._supervision.home) / cluster_id

    def _programs(self, cluster: Hosted) -> dict[str, catalog.Found]:
        """A download runs in the background, so that it holds up no worker."""
        version, cluster_id = cluster.record.version, cluster.id
        found = {name: copy for name in CONTROL_PLANE if (copy := catalog.find(name, version))}
        if len(found) == len(CONTROL_PLANE):
            self._fetches.pop(version, None)
            return found
        if version not in self._fetches:
            self._fetches[version] = asyncio.create_task(catalog.ensure(CONTROL_PLANE, version))
        fetch = self._fetches[version]
        if not fetch.done():
            fetch.add_done_callback(lambda _: self.on_change(cluster_id))
            raise BlockedError("Fetching", f"fetching the programs of Kubernetes {version}")
        asyncio.get_running_loop().call_later(30, self._retry, version, fetch, cluster_id)
        raise BlockedError(reasons.PROGRAMS_MISSING, str(fetch.exception() or "the cache was emptied"))

    def _retry(self, version: str, failed: asyncio.Task[object], cluster_id: str) -> None:
        if self._fetches.get(version) is failed:
            del self._fetches[version]
        self.on_change(cluster_id)
