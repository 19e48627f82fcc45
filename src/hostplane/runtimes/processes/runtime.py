"""The process runtime."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from hostplane.api import reasons
from hostplane.api.cluster import Spec
from hostplane.components.component import API_SERVER
from hostplane.components.site import Address, Site
from hostplane.components.workload import Workload
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.kube.objects import is_deleting
from hostplane.programs import catalog
from hostplane.programs.supervision import Supervision, SupervisorGoneError, groups_folder
from hostplane.runtimes.doors import Doors
from hostplane.runtimes.processes import handover, limits
from hostplane.runtimes.processes.folder import ClusterFolder
from hostplane.runtimes.processes.health import health_of
from hostplane.runtimes.processes.limits import CONTROL_PLANE
from hostplane.runtimes.runtime import STOPPED, BlockedError, Health, Hosted, Leeway, id_of

log = logging.getLogger(__name__)


class ProcessRuntime:
    def __init__(self, client: Client, supervision: Supervision, release: Callable[[Path], Awaitable[None]]) -> None:
        """`release` gets a cluster's folder before it is deleted, to free what that alone records."""
        self._release = release
        self.on_change: Callable[[str], None] = lambda _: None
        self.doors = Doors(lambda cluster_id: self.on_change(cluster_id))
        self._handovers: dict[str, asyncio.Task[None]] = {}
        self.leeway = Leeway(supervision.home / "backups", any_folder=True, may_call=lambda _: True)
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
        etcd = self._programs(cluster.id, cluster.record.version)["etcd"]
        if upgrade := cluster.record.upgrade:
            self._programs(cluster.id, upgrade.target)
        return ClusterFolder(self._path(cluster.id)).inherit(cluster.record.data.ports).site(cluster.record.spec, etcd)

    async def sync(self, cluster: Hosted, site: Site, workloads: Sequence[Workload]) -> dict[str, Health]:
        api, address = next(each for each in workloads if each.name == API_SERVER), site.address(API_SERVER)
        if api.wakes:
            self._cancel_handover(cluster.id)
            self.doors.open(cluster.id, address)
        elif (door := self.doors.get(cluster.id)) and cluster.id not in self._handovers:
            self._handovers[cluster.id] = asyncio.create_task(handover.step_aside(door))
        states = await self._supervision.put(cluster.id, ClusterFolder(self._path(cluster.id)).programs(workloads))
        health = {each.name: STOPPED if each.stopped else health_of(each.name, states[each.name]) for each in workloads}
        if not api.wakes and health[API_SERVER].ready:
            self._close_door(cluster.id, None if api.stopped else address)
        return health

    def replicas(self, cluster: Hosted, config: Config) -> list[Config]:
        return [config]

    def reach(self, cluster: Hosted, site: Site, config: Config, name: str) -> Config:
        return config

    async def remove(self, namespace: Object) -> None:
        """The namespace is not waited for: Kubernetes takes five seconds over it, and nothing runs in it."""
        name = namespace["metadata"]["name"]
        self._close_door(id_of(name), None)
        await self._release(self._path(id_of(name)))
        await self._supervision.remove(id_of(name))
        if not is_deleting(namespace):
            await self._client.delete(kinds.NAMESPACE, name)

    def _close_door(self, cluster_id: str, server: Address | None) -> None:
        self._cancel_handover(cluster_id)
        self.doors.release(cluster_id, server)

    def _cancel_handover(self, cluster_id: str) -> None:
        if task := self._handovers.pop(cluster_id, None):
            task.cancel()

    def _path(self, cluster_id: str) -> Path:
        return groups_folder(self._supervision.home) / cluster_id

    def _programs(self, cluster_id: str, version: str) -> dict[str, catalog.Found]:
        """A download runs in the background, so that it holds up no worker."""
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
