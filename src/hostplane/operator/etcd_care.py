"""Keeping etcd within its quota: compaction, defragmentation and the alarm that stops all writes."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from hostplane.components import etcd
from hostplane.kube.config import Config
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import settle
from hostplane.operator.context import Context, Pass, Running, Step
from hostplane.operator.data import gateway, snapshot
from hostplane.operator.data.gateway import Etcd, Status
from hostplane.operator.data.sources import Source
from hostplane.runtimes.runtime import Health

CONDITION = "EtcdHasSpace"
QUOTA_EXCEEDED, CORRUPT = "QuotaExceeded", "EtcdCorrupt"

_INTERVAL, _SHORTEST_INTERVAL = 30, 3
_DEFRAGMENT_TIMEOUT = 300
_TIGHT, _DISARM_BELOW = 0.8, 0.95  # of the quota
_WORTH_A_PAUSE = 100 * 2**20
_ADVICE = "delete objects, or raise quota-backend-bytes in spec.components.etcd.extraArgs"


@dataclass
class _Patient:
    members: list[Config]
    quota: float
    health: Health | None = None
    checked: float = float("-inf")
    revision: int = 0
    """At the last check."""
    squeezed: int = 0
    """The revision at which all that could be freed last was."""


class EtcdCare(Step):
    """It has a queue of its own, so that a check that finds nothing new costs no pass."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._patients: dict[str, _Patient] = {}
        self._queue: Queue[str] = Queue("etcd-care", self._check, workers=8)

    async def run(self) -> None:
        await self._queue.run()

    async def after(self, current: Pass, running: Running) -> None:
        cluster, source = current.cluster, Source.of(current, running)
        if source is None or not running.health[etcd.NAME].ready:
            return await self.forget(cluster.id)
        quota = gateway.quota(cluster.record.spec)
        patient = self._patients.setdefault(cluster.id, _Patient(source.members, quota))
        patient.members, patient.quota = source.members, quota
        if time.monotonic() - patient.checked > _SHORTEST_INTERVAL:
            self._queue.add(cluster.id)
        if health := patient.health:
            current.findings.conditions[CONDITION] = health
            if health.reason in (QUOTA_EXCEEDED, CORRUPT):
                current.findings.block(health.reason, health.message)
        return None

    async def pause(self, cluster_id: str) -> None:
        await self.forget(cluster_id)

    async def forget(self, cluster_id: str) -> None:
        self._patients.pop(cluster_id, None)

    async def _check(self, cluster_id: str) -> float | None:
        if (patient := self._patients.get(cluster_id)) is None:
            return None
        patient.checked = time.monotonic()
        async with AsyncExitStack() as stack:
            members = [await stack.enter_async_context(Etcd(each, _DEFRAGMENT_TIMEOUT)) for each in patient.members]
            statuses = await settle(each.status() for each in members)
            full = [
                each
                for each in await self._report(cluster_id, patient, members[0], statuses)
                if each.alarm == "NOSPACE"
            ]
            if await _free(patient, members, statuses, full=bool(full)) or full:
                statuses = await settle(each.status() for each in members)
                for alarm in full if max(each.db_size for each in statuses) < patient.quota * _DISARM_BELOW else ():
                    await members[0].disarm(alarm)
                await self._report(cluster_id, patient, members[0], statuses)
        return _SHORTEST_INTERVAL if full else _INTERVAL

    async def _report(
        self, cluster_id: str, patient: _Patient, member: Etcd, statuses: Sequence[Status]
    ) -> list[gateway.Alarm]:
        # Asking for alarms goes through etcd's log, and so to its disk. A status tells whether there are any.
        alarms = await member.alarms() if any(each.errors for each in statuses) else []
        health = health_of(statuses, {each.alarm for each in alarms}, patient.quota)
        if patient.health != health:
            patient.health = health
            self.context.wake(cluster_id)
        return alarms


async def _free(patient: _Patient, members: Sequence[Etcd], statuses: Sequence[Status], *, full: bool) -> bool:
    """The API server compacts every five minutes, which is too late near the quota and fails once it is reached."""
    earlier, patient.revision = patient.revision, max(each.header.revision for each in statuses)
    squeeze = full and patient.squeezed != patient.revision
    tight = not full and max(each.db_size_in_use for each in statuses) > patient.quota * _TIGHT
    if squeeze or (tight and earlier and not await snapshot.is_being_taken(members[0])):
        await members[0].compact(patient.revision if squeeze else earlier)
    chosen = to_defragment(statuses, patient.quota, everyone=squeeze)
    for index in chosen:
        await settle(each.revision() for each in members)  # a member pauses meanwhile, so all others must be well
        await members[index].defragment()
    if squeeze:
        patient.squeezed = patient.revision
    return bool(chosen)


def to_defragment(statuses: Sequence[Status], quota: float, *, everyone: bool) -> list[int]:
    """Members by index, with the leader last."""

    def is_worth_it(status: Status) -> bool:
        unused = status.db_size - status.db_size_in_use
        tight = status.db_size > quota * _TIGHT and unused > quota * (1 - _TIGHT)
        return tight or unused > max(status.db_size_in_use, _WORTH_A_PAUSE)

    chosen = [index for index, status in enumerate(statuses) if everyone or is_worth_it(status)]
    return sorted(chosen, key=lambda index: statuses[index].leader == statuses[index].header.member_id)


def health_of(statuses: Sequence[Status], alarms: set[str], quota: float) -> Health:
    if "CORRUPT" in alarms:
        return Health(False, CORRUPT, "etcd's members disagree about their data: restore a backup")
    if "NOSPACE" in alarms:
        message = f"etcd has reached its quota of {quota / 2**20:.0f} MiB and refuses writes: {_ADVICE}"
        return Health(False, QUOTA_EXCEEDED, message)
    if max(each.db_size_in_use for each in statuses) > quota * _TIGHT:
        return Health(False, "NearlyFull", f"etcd uses over {_TIGHT:.0%} of its {quota / 2**20:.0f} MiB: {_ADVICE}")
    return Health(True, "BelowQuota")
