"""Reading a cluster as it was at one revision."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec

from hostplane.components.component import API_SERVER, ETCD_CA, Cluster
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.errors import HostplaneError
from hostplane.operator.data.archive import PREFIX, Contents, Entry, Header
from hostplane.operator.data.gateway import Etcd


async def take(etcd: Etcd, name: str, site: Site, read_record: Callable[[], Awaitable[Record]]) -> Contents:
    record = await read_record()
    if record.data.restore == "pending":
        raise HostplaneError(f"{name} is still being restored")
    while True:  # keys that were held both before and after the revision open all of its Secrets
        before, revision, record = record, await etcd.revision(), await read_record()
        if before.keys.symmetric_keys == record.keys.symmetric_keys:
            return Contents(_header(name, record, site, revision), _pages(etcd, revision))


def _header(name: str, record: Record, site: Site, revision: int) -> Header:
    keys, public = record.keys, {API_SERVER: site.users, "konnectivity": site.tunnel}
    authorities = {name: pairs for name, pairs in keys.authorities.items() if name != ETCD_CA}
    return Header(
        name=name,
        time=time.time(),
        version=Cluster(record, site).version_of(API_SERVER),
        spec=record.spec,
        infra_id=record.infra_id,
        endpoint=site.users.url if site.users else "",
        as_pods=site.private_ports,
        ports={port: address.port for port, address in public.items() if address},
        revision=revision,
        keys=msgspec.structs.replace(keys, authorities=authorities, leaves={}),
        rotation=record.rotation,
    )


async def _pages(etcd: Etcd, revision: int) -> AsyncIterator[list[Entry]]:
    left = {0: 0}
    async for page in etcd.scan(PREFIX, revision):
        for lease in {each.lease for each in page} - left.keys():
            left[lease] = max(await etcd.time_to_live(lease), 1)
        yield [Entry(each.key, each.value, left[each.lease]) for each in page]
