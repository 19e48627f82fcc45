"""Reading a cluster as it was at one revision."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import msgspec

from hostplane.api import flags, versions
from hostplane.api.cluster import Spec
from hostplane.components.component import API_SERVER, ETCD_CA, Cluster
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.errors import HostplaneError
from hostplane.kube.client import ApiError
from hostplane.operator.data import gateway
from hostplane.operator.data.archive import PREFIX, Contents, Entry, Header
from hostplane.operator.data.gateway import Etcd

_READERS = b"/hostplane/reading/"
_LONGEST_READ = 300  # seconds, after which the API server compacts anyway


async def take(etcd: Etcd, name: str, site: Site, read_record: Callable[[], Awaitable[Record]]) -> Contents:
    record = await read_record()
    if record.data.restore == "pending":
        raise HostplaneError(f"{name} is still being restored")
    while True:  # keys that were held both before and after the revision open all of its Secrets
        before, revision, record = record, await etcd.revision(), await read_record()
        if before.keys.symmetric_keys == record.keys.symmetric_keys:
            return Contents(_header(name, record, site, revision), _pages(etcd, revision))


async def is_being_taken(etcd: Etcd) -> bool:
    """Compacting history now would make it fail."""
    return any([page async for page in etcd.scan(_READERS, await etcd.revision())])


def _header(name: str, record: Record, site: Site, revision: int) -> Header:
    keys, public = record.keys, {API_SERVER: site.users, "konnectivity": site.tunnel}
    authorities = {name: pairs for name, pairs in keys.authorities.items() if name != ETCD_CA}
    version = Cluster(record, site).version_of(API_SERVER)
    return Header(
        name=name,
        time=time.time(),
        version=version,
        spec=_as_taken_by(record.spec, versions.minor(version)) if record.upgrade else record.spec,
        infra_id=record.infra_id,
        endpoint=site.users.url if site.users else "",
        as_pods=site.private_ports,
        ports={port: address.port for port, address in public.items() if address},
        revision=revision,
        keys=msgspec.structs.replace(keys, authorities=authorities, leaves={}),
        rotation=record.rotation,
    )


def _as_taken_by(spec: Spec, minor: str) -> Spec:
    """The spec of an upgrade is meant for the new version, but the backup before it must open in the old one."""
    gates = {name: on for name, on in spec.feature_gates.items() if flags.takes_gate(minor, name, on)}
    overrides = {}
    for component, given in spec.components.given().items():
        taken = {name: value for name, value in given.extra_args.items() if flags.takes_flag(minor, component, name)}
        overrides[component.replace("-", "_")] = msgspec.structs.replace(given, extra_args=taken)
    return msgspec.structs.replace(
        spec, feature_gates=gates, components=msgspec.structs.replace(spec.components, **overrides)
    )


async def _pages(etcd: Etcd, revision: int) -> AsyncIterator[list[Entry]]:
    left, mark = {0: 0}, b""
    with suppress(ApiError):  # an etcd that is full takes no mark, and must be read all the same
        lease = await etcd.grant(_LONGEST_READ)
        await etcd.change(gateway.put(mark := b"%s%d" % (_READERS, lease), b"1", lease))
    async for page in etcd.scan(PREFIX, revision):
        for lease in {each.lease for each in page} - left.keys():
            left[lease] = max(await etcd.time_to_live(lease), 1)
        yield [Entry(each.key, each.value, left[each.lease]) for each in page]
    if mark:
        with suppress(ApiError):
            await etcd.change(gateway.delete({"key": mark}))
