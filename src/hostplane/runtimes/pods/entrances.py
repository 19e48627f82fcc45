"""Keeping each cluster's public Service and TLSRoute, and knowing where they lead."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from hostplane.api.cluster import Spec
from hostplane.components.component import API_SERVER
from hostplane.kube import kinds
from hostplane.kube.applier import Applier
from hostplane.kube.client import ApiError, Client, ConflictError, UnknownKindError
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import dig
from hostplane.runtimes.pods import exposure, gateway, manifests
from hostplane.runtimes.runtime import READY, Health, Hosted


class Entrances:
    def __init__(self, client: Client, applier: Applier, moved: Callable[[], None]) -> None:
        self.node_ip: str | None = None
        """Where node ports are reached. `moved` is called when it changes."""
        self.nodes = Informer(client, kinds.NODE, slim=exposure.slim_node, period=120)
        self.nodes.on_change(self._node_changed)
        self._client, self._applier, self._moved = client, applier, moved
        self._last_seen: dict[str, Object] = {}
        self._route_kind: Kind | None = None
        self._routes_sought = False

    async def service(self, cluster: Hosted) -> Object:
        """As the management cluster has it. One that was deleted comes back at the same addresses."""
        wanted, place = manifests.placed(cluster, exposure.service(cluster)), (API_SERVER, cluster.namespace_name)
        if cluster.id in self._last_seen and not self._applier.get(kinds.SERVICE, *place):
            await self._reclaim(exposure.with_addresses(wanted, self._last_seen[cluster.id]))
        await self._applier.apply(cluster.id, [wanted])
        if live := self._applier.get(kinds.SERVICE, *place):
            self._last_seen[cluster.id] = {"spec": {key: live["spec"][key] for key in ("clusterIP", "ports")}}
        return live or {}

    async def route_kind(self, spec: Spec) -> Kind:
        needed = spec.expose.type == "Gateway"
        if self._route_kind is None and (needed or not self._routes_sought):
            self._route_kind, self._routes_sought = await gateway.served_kind(self._client), True
            if self._route_kind:  # watch it from now on, so that a route from before this operator started is pruned
                self._applier.get(self._route_kind, API_SERVER)
        if needed and self._route_kind is None:
            raise UnknownKindError("spec.expose.type is Gateway, but Gateway API's TLSRoute is not installed")
        return self._route_kind or gateway.KINDS[0]

    def route_health(self, cluster: Hosted) -> Health:
        route = self._route_kind and self._applier.get(self._route_kind, API_SERVER, cluster.namespace_name)
        return gateway.health_of(route) if route and cluster.record.spec.expose.type == "Gateway" else READY

    def forget(self, cluster_id: str) -> None:
        self._last_seen.pop(cluster_id, None)

    async def _reclaim(self, service: Object) -> None:
        """The API server frees addresses just after it reports a deletion. If others have taken them, so be it."""
        for _ in range(3):
            with suppress(ApiError):
                with suppress(ConflictError):
                    await self._client.create(service)
                return
            await asyncio.sleep(0.05)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if dig(old, "status") != dig(new, "status"):
            before, self.node_ip = self.node_ip, exposure.node_address(self.nodes.values())
            if before != self.node_ip:
                self._moved()
