"""Giving a new cluster its data. Until the stored record says that all of it is in, only etcd runs."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hostplane.api import reasons
from hostplane.api.backup import AWAITING_UPLOAD, RESTORED, Restore, Stored
from hostplane.api.model import Reference
from hostplane.components.record import Record
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import condition, dig
from hostplane.operator import inputs
from hostplane.operator.context import Context, Pass
from hostplane.operator.data import age, archive, gateway, inheriting, loading, places
from hostplane.operator.data.archive import Contents, Header
from hostplane.operator.data.jobs import Job, Jobs
from hostplane.operator.data.slots import Slots
from hostplane.operator.data.sources import Loans, Source
from hostplane.runtimes.runtime import Health, id_of


class Restoring:
    def __init__(self, context: Context, slots: Slots, loans: Loans) -> None:
        self._context, self._slots, self._loans = context, slots, loans
        self.jobs: Jobs[Header] = Jobs()

    async def before(self, current: Pass) -> None:
        record, conditions = current.cluster.record, current.findings.conditions
        if (wanted := record.spec.restore) and not record.data.restore:
            if record.keys.authorities:  # they are made in a cluster's first pass
                conditions[RESTORED] = Health(False, "Ignored", "spec.restore counts only when a cluster is created")
                return
            record.data.restore, record.data.takes_over = "pending", wanted.take_over
            record.data.first_revision = inheriting.first_revision(time.time()) if wanted.take_over else 0
        if record.data.restore != "pending":
            return
        if header := (job := await self._job(current)).result:
            site = await self._context.runtime.site(current.cluster)
            inheriting.finish(record, header, site, self._context.runtime.preferred_versions())
            current.findings.fields["infraID"] = record.infra_id
        else:
            current.scope = "etcd"
            conditions[RESTORED] = _progress(wanted, job.failure)
            current.findings.wait_for(conditions[RESTORED])

    async def after(self, current: Pass, own: Source | None) -> None:
        record = current.cluster.record
        if record.data.restore == "pending" and own:
            (await self._job(current)).pursue(current, lambda: self._restore(own, record))
        elif record.data.restore == "done" and condition(current.resource, RESTORED).get("status") != "True":
            await self.jobs.drop(current.cluster.id)
            await self._context.client.delete(kinds.SECRET, inheriting.RECEIPT, current.cluster.namespace_name)
            current.findings.conditions[RESTORED] = Health(True, "TakenOver" if record.data.takes_over else "Detached")

    async def _job(self, current: Pass) -> Job[Header]:
        spec = current.cluster.record.spec
        return await self.jobs.of(current.cluster.id, (spec.restore, spec.version))

    async def _restore(self, own: Source, record: Record) -> Header:
        if (wanted := record.spec.restore) is None or wanted.take_over != record.data.takes_over:
            raise InputError(
                "spec.restore was removed, or takeOver changed, halfway: put it back or delete the cluster"
            )
        wanted.check()
        if wanted.upload:
            return await self._await_upload(own, record)
        from hostplane.operator.data.adapting import Adapter  # most operators never need libsodium

        async with self._contents(wanted, own) as (header, pages), gateway.connect(own.members) as etcd:
            self._check(header, record)
            inheriting.check_keys(header, take_over=wanted.take_over)
            await loading.reset(etcd)
            await loading.load(etcd, pages, Adapter(header.keys, record.keys, detach=not wanted.take_over))
        return header

    async def _await_upload(self, own: Source, record: Record) -> Header:
        receipt = await waiting.until(self._context.client, kinds.SECRET, inheriting.RECEIPT, own.namespace)
        self._check(header := inheriting.read_receipt(receipt), record)
        async with gateway.connect(own.members) as etcd:
            if not await loading.is_loaded(etcd):
                raise HostplaneError("etcd does not hold the upload: run `hostplane create --from-backup` again")
        return header

    def _check(self, header: Header, record: Record) -> None:
        inheriting.check(header, record.spec)
        if record.data.takes_over:
            inheriting.check_gone(header, self._context.resources.values())
            if header.revision >= record.data.first_revision:
                raise InputError("the backup's revision lies in the future: is this machine's clock right?")

    @asynccontextmanager
    async def _contents(self, wanted: Restore, own: Source) -> AsyncIterator[Contents]:
        if wanted.backup:
            async with self._stored(wanted.backup, own.key.namespace) as contents:
                yield contents
        elif wanted.cluster:
            name = wanted.cluster.name
            async with (
                self._loans.borrow(self._cluster_id(name, own), name) as source,
                self._slots.turn(remote=False),
                source.reading() as (_, contents),
            ):
                yield contents

    def _cluster_id(self, name: str, own: Source) -> str:
        """By its binding, as a status can be forged."""
        resource = self._context.resources.get(name, own.key.namespace)
        if resource is None or name == own.key.name:
            raise InputError(f"spec.restore.cluster: there is no other cluster {name} in {own.key.namespace}")
        if dig(resource, "spec", "paused"):
            raise InputError(f"spec.restore.cluster: {name} is paused")
        if (namespace := self._context.bindings.of(resource)) is None:
            raise HostplaneError(f"{name} has not started yet")
        return id_of(namespace["metadata"]["name"])

    @asynccontextmanager
    async def _stored(self, stored: Stored, namespace: str) -> AsyncIterator[Contents]:
        leeway, keys = self._context.runtime.leeway, []
        places.check_readable(stored, stored.path, namespace, leeway)
        credentials = await self._secret(stored.bucket.credentials, namespace) if stored.bucket else {}
        if stored.identity:
            text = (await self._secret(stored.identity, namespace)).get("identity", "")
            keys = age.identities(text.encode(), f"the key identity of the Secret {stored.identity.name}")
        async with (
            self._slots.turn(remote=bool(stored.bucket)),
            places.storage_at(stored, credentials, leeway) as place,
        ):
            title = place.locate(stored.path)
            chunks = age.decrypted(place.get(stored.path), keys, title, "spec.restore.backup.identity")
            yield await archive.Reader(chunks, title).contents()

    async def _secret(self, reference: Reference, namespace: str) -> dict[str, str]:
        """Read when it is needed and never copied, so that the new cluster holds no key to its source's backups."""
        if secret := await self._context.client.find(kinds.SECRET, reference.name, namespace):
            return inputs.contents(secret)
        raise HostplaneError(f"the Secret {namespace}/{reference.name} does not exist")


def _progress(wanted: Restore | None, failure: Exception | None) -> Health:
    if isinstance(failure, InputError):
        return Health(False, reasons.INVALID_SPEC, str(failure))
    if wanted and wanted.upload:
        return Health(False, AWAITING_UPLOAD, str(failure or "waiting for the data from `create --from-backup`"))
    if failure:
        return Health(False, "RestoreFailed", f"the restore failed, and will be tried again: {failure}")
    return Health(False, "Restoring", "copying the data")
