"""The place of last resort for the backup before an upgrade: the cluster's own etcd, out of its API server's sight.

It needs no setup, and an upgrade of Kubernetes leaves etcd alone. It does not outlive etcd's volumes.
"""

from hostplane.errors import HostplaneError
from hostplane.operator.data import gateway
from hostplane.operator.data.archive import Chunks
from hostplane.operator.data.gateway import Etcd

_PREFIX = b"/hostplane/backup/"
_PIECE = 2**19
_FULLEST = 0.8  # of the quota


async def put(etcd: Etcd, chunks: Chunks, quota: float) -> None:
    """It replaces the one from the upgrade before."""
    await clear(etcd)
    room, written = quota * _FULLEST - (await etcd.status()).db_size_in_use, 0
    async for chunk in chunks:
        for start in range(0, len(chunk), _PIECE):
            piece = chunk[start : start + _PIECE]
            if written + len(piece) > room:
                await clear(etcd)
                raise HostplaneError("etcd has no room for a copy of itself: name a destination in spec.backup")
            await etcd.change(gateway.put(b"%s%016d" % (_PREFIX, written), piece))
            written += len(piece)


async def clear(etcd: Etcd) -> None:
    await etcd.change(gateway.delete(gateway.below(_PREFIX)))


async def get(etcd: Etcd) -> Chunks:
    async for page in etcd.scan(_PREFIX, await etcd.revision()):
        for each in page:
            yield each.value
