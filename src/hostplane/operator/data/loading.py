"""Filling the etcd of a cluster whose API server has never run."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator

from hostplane.errors import HostplaneError
from hostplane.kube.kinds import Object
from hostplane.operator.data import gateway
from hostplane.operator.data.adapting import Adapter
from hostplane.operator.data.archive import PREFIX, Entry
from hostplane.operator.data.gateway import Etcd

_LOADER = b"/hostplane/loader"  # names the one who may write, so that two commands never mix their work
_LOADED = b"/hostplane/loaded"
_IN_FLIGHT = 4
_LONGEST_TTL = 7 * 24 * 3600


async def load(etcd: Etcd, pages: AsyncIterator[list[Entry]], adapter: Adapter) -> None:
    """What an earlier attempt left is removed, unless it got to the end: the cluster may be serving that by now."""
    token = secrets.token_bytes(16)
    unfinished = [{"key": _LOADED, "target": "VERSION", "result": "EQUAL", "version": "0"}]
    if not await etcd.change(gateway.put(_LOADER, token), gateway.delete(gateway.below(PREFIX)), provided=unfinished):
        return

    async def write(*operations: Object) -> None:
        ours = [{"key": _LOADER, "target": "VALUE", "result": "EQUAL", "value": token}]
        if not await etcd.change(*operations, provided=ours):
            raise HostplaneError("another command has taken up this restore")

    leases = {0: 0}
    writes: deque[asyncio.Task[None]] = deque()
    try:
        async for page in pages:
            for batch in batches(filter(None, map(adapter.adapt, page))):
                for ttl in set(map(_lifetime, batch)) - leases.keys():
                    leases[ttl] = await etcd.grant(ttl)
                if len(writes) == _IN_FLIGHT:
                    await writes.popleft()
                puts = (gateway.put(each.key, each.value, leases[_lifetime(each)]) for each in batch)
                writes.append(asyncio.create_task(write(*puts)))
        while writes:
            await writes.popleft()
    finally:
        for each in writes:
            each.cancel()
    await write(gateway.delete({"key": _LOADER}), gateway.put(_LOADED, b"1"))


async def is_loaded(etcd: Etcd) -> bool:
    return bool((await etcd.read(_LOADED)).kvs)


async def reset(etcd: Etcd) -> None:
    """Only the operator, which knows that nothing serves, may discard a load that got to the end."""
    await etcd.change(gateway.delete({"key": _LOADED}))


def batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Each fits in one transaction."""
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        size += (added := len(entry.key) + len(entry.value))
        if batch and (len(batch) == gateway.MAX_OPERATIONS or size > gateway.MAX_REQUEST_BYTES):
            yield batch
            batch, size = [], added
        batch.append(entry)
    if batch:
        yield batch


def _lifetime(entry: Entry) -> int:
    """In whole hours, so that few leases are needed and none expires while keys are still being put under it."""
    return min(-(-entry.ttl // 3600) * 3600, _LONGEST_TTL)
