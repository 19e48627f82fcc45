"""A pass's part in backups, restores and clones. The work itself is in `operator.data`."""

import asyncio
import time

from hostplane.api.backup import ETCD_UNTIL
from hostplane.components import etcd
from hostplane.kube.objects import annotations
from hostplane.operator.context import Context, Pass, Running, Step
from hostplane.operator.data.restoring import Restoring
from hostplane.operator.data.saving import Saving
from hostplane.operator.data.slots import Slots
from hostplane.operator.data.sources import Loans, Source


class Backups(Step):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        slots, self._loans = Slots(), Loans(context)
        self._saving, self._restoring = Saving(context, slots), Restoring(context, slots, self._loans)

    async def run(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            self._saving.jobs.cancel()
            self._restoring.jobs.cancel()

    async def before(self, current: Pass) -> None:
        await self._restoring.before(current)
        if current.scope == "nothing" and (
            self._loans.is_wanted(current.cluster.id) or _is_held(current) or await self._saving.needs_etcd(current)
        ):
            current.scope = "etcd"

    async def after(self, current: Pass, running: Running) -> None:
        source, record = Source.of(current, running), current.cluster.record
        if source and record.data.restore == "done":  # it has data, even if it goes to sleep before it ever serves
            record.etcd_formed |= running.health[etcd.NAME].ready
        await self._restoring.after(current, source)
        await self._saving.advance(current, source)
        if source and record.data.restore != "pending":
            self._loans.offer(current.cluster.id, source)

    async def forget(self, cluster_id: str) -> None:
        await self._restoring.jobs.drop(cluster_id)
        await self._saving.forget(cluster_id)


def backed_up_for_upgrade(current: Pass) -> bool:
    """Called in every pass while an upgrade waits to begin. The condition BackedUp says why it is still false."""
    data, generation = current.cluster.record.data, current.resource["metadata"]["generation"]
    if data.upgrade_asked != generation:
        data.upgrade_asked = generation
        current.waits.append(0)
    return bool(data.upgrade_saved == generation)


def _is_held(current: Pass) -> bool:
    """By a command that reads etcd. The time limit is for one that was killed."""
    until = annotations(current.resource).get(ETCD_UNTIL, "")[:12]
    if held := until.isdecimal() and int(until) > time.time():
        current.waits.append(int(until) - time.time())
    return held
