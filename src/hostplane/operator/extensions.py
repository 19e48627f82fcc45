"""Hosts the extensions' controllers. They are not even imported until something is registered."""

import asyncio

from hostplane.extensions import placement
from hostplane.extensions.registry import Registry
from hostplane.kube.config import Config
from hostplane.kube.objects import Key, condition, dig
from hostplane.kube.tasks import alongside
from hostplane.operator.context import Context, Pass, Running, Step
from hostplane.runtimes.runtime import Health, id_of

_CONDITION = "ExtensionsRegistered"


class Extensions(Step):
    """It has no `forget`: a deleted cluster's installations are dropped afterwards, without a request to it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._registry = Registry(context.client)
        self._needed = asyncio.Event()
        for cache in self._registry.caches:
            cache.on_change(lambda *_: self._needed.set())
        self._registry.registrations.on_change(lambda *_: self._wake_askers())

    async def run(self) -> None:
        context = self.context
        async with alongside(*self._registry.loops(), self._first_look()):
            await self._needed.wait()
            from hostplane.extensions.controller import Controller

            caches = (context.resources, context.bindings.namespaces)
            for cache in caches:
                await cache.synced.wait()  # a cluster that seems to be gone loses its installations
            controller = Controller(context.client, self._registry, self._clusters, self._access)
            context.tenants.listeners.append(controller.connection_changed)
            for cache in caches:
                cache.on_change(lambda *_: controller.clusters_changed())
            await controller.run()

    async def after(self, current: Pass, running: Running) -> None:
        resource, registrations = current.resource, self._registry.registrations
        if not (dig(resource, "spec", "extensions") or condition(resource, _CONDITION)):
            return
        if registrations.synced.is_set():
            cluster = placement.cluster_of(resource, current.cluster.id)
            unmet = ", ".join(map("/".join, placement.unmet(cluster, registrations.values())))
            lacking = Health(False, "NotRegistered", f"no ControllerRegistration offers {unmet} to this cluster")
            current.findings.conditions[_CONDITION] = lacking if unmet else Health(True, "Registered")

    async def _first_look(self) -> None:
        await self._registry.registrations.synced.wait()
        self._wake_askers()

    def _wake_askers(self) -> None:
        for cluster in self._clusters():
            if cluster.asked:
                self.context.wake(cluster.id)

    def _clusters(self) -> list[placement.Cluster]:
        """A pool's spares have no resource, and so are not among them."""
        bound = ((resource, self.context.bindings.of(resource)) for resource in self.context.resources.values())
        return [placement.cluster_of(resource, id_of(Key.of(space).name)) for resource, space in bound if space]

    def _access(self, cluster_id: str) -> Config | None:
        tenant = self.context.tenants.get(cluster_id)
        return tenant.client.config if tenant else None
