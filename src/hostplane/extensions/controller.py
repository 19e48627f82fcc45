"""Wiring: which change starts which pass."""

from collections.abc import Callable

from hostplane.api.extension_seed import SEED_NAME
from hostplane.extensions import placement, records
from hostplane.extensions.care import Care
from hostplane.extensions.installer import Installer
from hostplane.extensions.placement import Cluster
from hostplane.extensions.planner import Planner
from hostplane.extensions.registry import Registry
from hostplane.extensions.world import World, cluster_id
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting, is_true
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import alongside, run_all

INSTALL_WORKERS = 20
CARE_WORKERS = 20


class Controller:
    """`clusters` lists the hosted clusters. `access` leads into one of them, if it serves."""

    def __init__(
        self,
        client: Client,
        registry: Registry,
        clusters: Callable[[], list[Cluster]],
        access: Callable[[str], Config | None],
    ) -> None:
        self._world = world = World(client, registry, access)
        self._clusters, self._installer, self._planner = clusters, Installer(world), Planner(world)
        self._planning = Queue("extension-planning", self._plan, workers=1)
        self._installs = Queue("extension-installs", self._installer.reconcile, workers=INSTALL_WORKERS)
        self._care = Queue("extension-care", Care(world).reconcile, workers=CARE_WORKERS)
        self._connections = Queue("extension-connections", self._reconnect, workers=4)
        world.wake_installer = self._installs.add
        world.wake_care = lambda extension, cluster: self._care.add(placement.installation_name(extension, cluster))
        registry.installations.on_change(self._installation_changed)
        registry.deployments.on_change(self._deployment_changed)
        world.secrets.on_change(self._secret_changed)
        for cache in (registry.registrations, registry.deployments, world.seeds, world.config_maps):
            cache.on_change(lambda *_: self._inputs_changed())

    def clusters_changed(self) -> None:
        self._planning.add(None)

    def connection_changed(self, cluster: str) -> None:
        if self._world.by_cluster[cluster]:
            self._connections.add(cluster)

    async def run(self) -> None:
        """Until cancelled. Any helm that runs is then stopped."""
        world = self._world
        caches = (world.seeds, world.secrets, world.config_maps)
        try:
            async with alongside(*(cache.run() for cache in caches)):
                for cache in (*world.registry.caches, *caches):
                    await cache.synced.wait()
                self._refresh_clusters()
                self._inputs_changed()
                await run_all(self._planning.run(), self._installs.run(), self._care.run(), self._connections.run())
        finally:
            await world.close()

    async def _plan(self, _: None) -> None:
        self._refresh_clusters()
        await self._planner.reconcile()

    def _refresh_clusters(self) -> None:
        before, self._world.clusters = self._world.clusters, {each.id: each for each in self._clusters()}
        for cluster in before.keys() | self._world.clusters.keys():
            if before.get(cluster) != self._world.clusters.get(cluster):
                self._wake_cluster(cluster)

    async def _reconnect(self, cluster: str) -> None:
        await self._world.disconnect(cluster)
        self._wake_cluster(cluster)

    def _wake_cluster(self, cluster: str) -> None:
        for installation in self._world.by_cluster[cluster]:
            self._wake(Key.of(installation).name)

    def _wake(self, name: str) -> None:
        self._installs.add(name)
        self._care.add(name)

    def _inputs_changed(self) -> None:
        """A pass whose own inputs are the same sends no request."""
        self._planning.add(None)
        for installation in self._world.registry.installations.values():
            self._installs.add(Key.of(installation).name)

    def _installation_changed(self, old: Object | None, new: Object | None) -> None:
        either = new or old or {}
        if either["spec"]["seedRef"]["name"] != SEED_NAME:
            return
        name = Key.of(either).name
        if old and new and _source(old) != _source(new):
            self._world.interrupt(name)
        if not (old and new and _gist(old) == _gist(new)):
            self._planning.add(None)
            self._wake(name)
        if new is None:
            self._connections.add(cluster_id(either))

    def _deployment_changed(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._installer.charts.forget(Key.of(old).name)
        elif old and new and _body(old) != _body(new):
            for each in self._world.registry.installations.values():
                if _source(each) == Key.of(new).name:
                    self._world.interrupt(Key.of(each).name)

    def _secret_changed(self, old: Object | None, new: Object | None) -> None:
        if not (installation := records.installation_of(new or old or {})):
            self._inputs_changed()
        elif new is None:
            self._wake(installation)


def _source(installation: Object) -> str | None:
    """The name of the deployment that is to be installed, or None if it is to be uninstalled."""
    return None if is_deleting(installation) else str(dig(installation, "spec", "deploymentRef", "name", default=""))


def _body(deployment: Object) -> Object:
    return {key: value for key, value in deployment.items() if key != "metadata"}


def _gist(installation: Object) -> tuple[object, ...]:
    """All that a pass depends on. The rest of the status is our own doing."""
    metadata = installation["metadata"]
    return metadata["uid"], metadata["generation"], metadata.get("finalizers"), is_true(installation, "Required")
