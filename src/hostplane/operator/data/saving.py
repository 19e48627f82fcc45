"""The operator's own backups: on a schedule, and before an upgrade."""

import time
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from hostplane import durations
from hostplane.api import model
from hostplane.api.backup import BACKED_UP, Backup, BackupStatus
from hostplane.api.reasons import BACKUP_FAILED
from hostplane.components.record import Record
from hostplane.kube import kinds
from hostplane.kube.applier import digest
from hostplane.kube.objects import condition, timestamp
from hostplane.operator.context import Context, Pass
from hostplane.operator.data import age, archive, gateway, in_etcd, places, storage
from hostplane.operator.data.jobs import Job, Jobs
from hostplane.operator.data.slots import Slots
from hostplane.operator.data.sources import Source
from hostplane.runtimes.runtime import Health, id_of

Occasion = Literal["scheduled", "upgrade"]


class _Saved(NamedTuple):
    status: BackupStatus
    identity: str = ""


class Saving:
    def __init__(self, context: Context, slots: Slots) -> None:
        self._context, self._slots = context, slots
        self.jobs: Jobs[_Saved] = Jobs()

    async def needs_etcd(self, current: Pass) -> bool:
        occasion = _due(current)
        return occasion is not None and not (await self._job(current, occasion)).resting

    async def advance(self, current: Pass, source: Source | None) -> None:
        record = current.cluster.record
        if occasion := _due(current):
            job = await self._job(current, occasion)
            if job.result:
                _note(current, occasion, job.result)
                await self.jobs.drop(current.cluster.id)
            elif job.failure:
                current.findings.conditions[BACKED_UP] = Health(False, BACKUP_FAILED, str(job.failure))
                self._context.events.warning(current.resource, BACKUP_FAILED, str(job.failure))
                if occasion == "upgrade":
                    current.findings.block(BACKUP_FAILED, f"the upgrade waits for a backup: {job.failure}")
            elif occasion == "upgrade":
                current.findings.conditions[BACKED_UP] = Health(False, "BackingUp", "backing up before the upgrade")
            if source or job.resting:
                job.pursue(current, lambda: self._save(source, record, occasion))
        else:
            await self.jobs.drop(current.cluster.id)
            if not record.spec.backup and condition(current.resource, BACKED_UP).get("status") == "False":
                current.findings.conditions[BACKED_UP] = Health(False, "NotAsked", "no backup is scheduled")
        self._show(current)

    async def forget(self, cluster_id: str) -> None:
        await self.jobs.drop(cluster_id)

    async def _job(self, current: Pass, occasion: Occasion) -> Job[_Saved]:
        """Mended settings or credentials are tried at once."""
        record = current.cluster.record
        subject = (occasion, record.data.upgrade_asked, record.spec.backup, _credentials(record))
        return await self.jobs.of(current.cluster.id, subject)

    def _show(self, current: Pass) -> None:
        if latest := current.cluster.record.data.latest:
            current.findings.fields["backup"] = model.write(latest)
            if not _due(current):
                current.findings.conditions[BACKED_UP] = Health(True, "Saved", latest.location)

    async def _save(self, source: Source | None, record: Record, occasion: Occasion) -> _Saved:
        assert source, "an attempt starts only while etcd serves"
        wanted, leeway, size = record.spec.backup or Backup(), self._context.runtime.leeway, 0

        async def counted(chunks: archive.Chunks) -> archive.Chunks:
            nonlocal size
            async for chunk in chunks:
                size += len(chunk)
                yield chunk

        async with self._slots.turn(remote=bool(wanted.bucket)), source.reading() as (etcd, contents):
            moment = timestamp(datetime.fromtimestamp(contents.header.time, UTC))
            if not (record.spec.backup or leeway.folder):
                identity = record.data.identity or age.new_identity()
                chunks = age.encrypted(archive.write(contents), [age.recipient_of(identity)])
                await in_etcd.put(etcd, counted(chunks), gateway.quota(record.spec))
                location = f"in its own etcd: hostplane backup {source.key.name} --before-upgrade -o FILE"
                return _Saved(BackupStatus(moment, location, size), identity)
            name = storage.file_name(
                contents.header.time, id_of(source.namespace), occasion, encrypted=bool(wanted.recipients)
            )
            async with places.storage_at(wanted, _credentials(record), leeway) as place:
                path = f"{source.key}/{name}"
                await place.put(path, counted(age.encrypted(archive.write(contents), wanted.recipients)))
                for old in storage.expired(await place.names(str(source.key)), name, wanted.keep):
                    await place.delete(f"{source.key}/{old}")
                if occasion == "upgrade" and record.data.identity:  # or it would pass for this upgrade's
                    await in_etcd.clear(etcd)
                return _Saved(BackupStatus(moment, place.locate(path), size))


def _due(current: Pass) -> Occasion | None:
    """If none is, it asks for a pass at the time of the next."""
    wanted, data = current.cluster.record.spec.backup, current.cluster.record.data
    if data.restore == "pending" or not current.cluster.record.etcd_formed:
        return None
    if (
        current.cluster.record.upgrade
        and data.upgrade_asked == current.resource["metadata"]["generation"] != data.upgrade_saved
    ):
        return "upgrade"
    if wanted is None:
        return None
    wait = data.scheduled + durations.parse(wanted.every) - time.time()
    if wait <= 0 or data.schedule != digest(model.write(wanted)):
        return "scheduled"
    current.waits.append(wait)
    return None


def _note(current: Pass, occasion: Occasion, saved: _Saved) -> None:
    record = current.cluster.record
    record.data.latest = saved.status
    if occasion == "upgrade":
        record.data.upgrade_saved, record.data.identity = record.data.upgrade_asked, saved.identity
    elif record.spec.backup:
        record.data.scheduled, record.data.schedule = time.time(), digest(model.write(record.spec.backup))
    current.waits.append(0)  # an upgrade can begin, or etcd go back to sleep


def _credentials(record: Record) -> dict[str, str]:
    bucket = record.spec.backup and record.spec.backup.bucket
    return record.input(kinds.SECRET, bucket.credentials.name) if bucket else {}
