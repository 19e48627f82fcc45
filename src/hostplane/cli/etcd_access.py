"""A command's way to a cluster's etcd. Its user must be allowed to read the cluster's keys, and to forward ports."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from hostplane.api.backup import ETCD_UNTIL
from hostplane.api.cluster import HCP
from hostplane.cli import waiting
from hostplane.cli.forwarding import forwarded
from hostplane.cli.target import Target
from hostplane.components import etcd
from hostplane.components.apiserver_config import OPERATOR_USER
from hostplane.components.component import ETCD_CA
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.errors import HostplaneError
from hostplane.kube.client import Client
from hostplane.kube.config import Config, url
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_true
from hostplane.operator.data import gateway
from hostplane.operator.data.listening import LOOPBACK

ETCD_READY = "EtcdReady"
_HOLD = 900  # seconds


@asynccontextmanager
async def connect(target: Target, resource: Object, record: Record, site: Site) -> AsyncIterator[gateway.Etcd]:
    pair, members = record.keys.leaf(ETCD_CA, OPERATOR_USER), []
    async with AsyncExitStack() as stack:
        for member in etcd.members(site):
            server = etcd.client_url(site, member)
            if not target.embedded:
                pod = Key(resource["status"]["namespace"], member)
                port = await stack.enter_async_context(forwarded(target.config(), pod, site.ports[etcd.NAME]))
                server = url(LOOPBACK, port)
            ca = record.keys.trusted(ETCD_CA)
            members.append(Config(server, ca, pair.certificate, pair.key, server_name=site.host(member)))
        yield await stack.enter_async_context(gateway.connect(members))


@asynccontextmanager
async def running(target: Target, client: Client, resource: Object, timeout: float) -> AsyncIterator[None]:
    """Have the operator run the etcd of a sleeping cluster, and nothing else of it."""
    if not dig(resource, "spec", "asleep"):
        yield
        return
    if dig(resource, "spec", "paused") and not is_true(resource, ETCD_READY):
        raise HostplaneError(f"{Key.of(resource).name} is asleep and paused: set spec.paused to false first")

    async def hold(until: str | None) -> Object:
        return await client.patch(HCP, Key.of(resource), {"metadata": {"annotations": {ETCD_UNTIL: until}}})

    try:
        held = await hold(str(int(time.time() + _HOLD)))
        await waiting.until(target, client, held, timeout, lambda live: is_true(live, ETCD_READY))
        yield
    finally:
        with suppress(HostplaneError):
            await hold(None)
