"""A sleeping cluster's Service leads to a door in the operator, by an EndpointSlice beside Kubernetes' own."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable

from yarl import URL

from hostplane.components.component import API_SERVER
from hostplane.components.site import Address
from hostplane.kube import kinds
from hostplane.kube.applier import covers
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.objects import Key
from hostplane.runtimes.doors import Doors
from hostplane.runtimes.pods import manifests
from hostplane.runtimes.runtime import Hosted, id_of

_NAME = "door"
_LINGER = 30  # seconds; kube-proxy and load balancers go on sending callers for a while
_MANAGED_BY, _MANAGER = "endpointslice.kubernetes.io/managed-by", "hostplane.dev"


class Doorways:
    def __init__(self, client: Client, changed: Callable[[str], None]) -> None:
        self.doors = Doors(changed)
        # Not the applier's: Kubernetes copies a Service's owner label to slices of its own, which would be pruned.
        self.slices = Informer(client, kinds.ENDPOINT_SLICE, labels=f"{_MANAGED_BY}={_MANAGER}", period=120)
        self.slices.on_touch(lambda each: changed(id_of(Key.of(each).namespace)))
        self._client = client
        self._own_address = ""

    async def open(self, cluster: Hosted) -> None:
        self._own_address = self._own_address or await asyncio.to_thread(_address_towards, self._client.config.server)
        door = self.doors.open(cluster.id, Address(self._own_address, 0))
        own = ipaddress.ip_address(self._own_address)
        if own.is_loopback:
            return  # no Service may lead there
        wanted = kinds.ENDPOINT_SLICE.new(
            _NAME,
            metadata={"labels": {"kubernetes.io/service-name": API_SERVER, _MANAGED_BY: _MANAGER}},
            addressType=f"IPv{own.version}",
            endpoints=[{"addresses": [str(own)], "conditions": {"ready": True}}],
            ports=[{"name": API_SERVER, "port": door.port, "protocol": "TCP"}],
        )
        if not covers(self.slices.get(_NAME, cluster.namespace_name), wanted):
            self.slices.remember(await self._client.apply(manifests.placed(cluster, wanted)))

    async def close(self, cluster: Hosted, server: Address | None) -> None:
        """Callers that are held go to `server`."""
        self.doors.release(cluster.id, server, _LINGER)
        if self.slices.get(_NAME, cluster.namespace_name):
            await self._client.delete(kinds.ENDPOINT_SLICE, _NAME, cluster.namespace_name)


def _address_towards(server: str) -> str:
    """Connecting a datagram socket sends nothing, but picks the route."""
    url = URL(server)
    family, type_, _, _, address = socket.getaddrinfo(url.host, url.port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, type_) as probe:
        probe.connect(address)
        return str(probe.getsockname()[0])
