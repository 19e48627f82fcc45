"""The operator's way to a cluster's data, which work in the background can keep after the pass has ended."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from hostplane.components import etcd
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.errors import HostplaneError
from hostplane.kube.config import Config
from hostplane.kube.objects import Key
from hostplane.operator.context import Context, Pass, Running
from hostplane.operator.data import gateway, snapshot
from hostplane.operator.data.archive import Contents
from hostplane.operator.data.gateway import Etcd

_PATIENCE = 120


@dataclass(frozen=True)
class Source:
    context: Context
    key: Key
    namespace: str
    site: Site
    members: list[Config]

    @classmethod
    def of(cls, current: Pass, running: Running) -> "Source | None":
        """None while etcd does not serve."""
        context, cluster, site = current.context, current.cluster, running.site
        if current.scope == "nothing" or not running.health[etcd.NAME].serving:
            return None
        members = [context.runtime.reach(cluster, site, running.plan.etcd, each) for each in etcd.members(site)]
        return cls(context, Key.of(current.resource), cluster.namespace_name, site, members)

    async def record(self) -> Record:
        if record := self.context.records.load(self.namespace):
            return record
        raise HostplaneError(f"{self.key.name} was deleted meanwhile")

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[tuple[Etcd, Contents]]:
        async with gateway.connect(self.members) as store:
            yield store, await snapshot.take(store, self.key.name, self.site, self.record)


class Loans:
    """A clone borrows its source's etcd, which the source's own passes then keep running."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._wanted: dict[asyncio.Future[Source], str] = {}

    def is_wanted(self, cluster_id: str) -> bool:
        return cluster_id in self._wanted.values()

    def offer(self, cluster_id: str, source: Source) -> None:
        for loan, wanted in self._wanted.items():
            if wanted == cluster_id and not loan.done():
                loan.set_result(source)

    @asynccontextmanager
    async def borrow(self, cluster_id: str, name: str) -> AsyncIterator[Source]:
        loan: asyncio.Future[Source] = asyncio.Future()
        self._wanted[loan] = cluster_id
        self._context.wake(cluster_id)
        try:
            if not (await asyncio.wait([loan], timeout=_PATIENCE))[0]:
                raise HostplaneError(f"the etcd of {name} does not serve: see `hostplane status {name}`")
            yield loan.result()
        finally:
            del self._wanted[loan]
            self._context.wake(cluster_id)
