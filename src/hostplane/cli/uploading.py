"""`create --from-backup`: the file is on this machine, so the command itself fills the new cluster's etcd."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from hostplane import documents
from hostplane.api import model, versions
from hostplane.api.backup import AWAITING_UPLOAD, RESTORED, Restore
from hostplane.api.cluster import HCP, Spec, references, spec_of
from hostplane.cli import etcd_access, successor, waiting
from hostplane.cli.target import Target
from hostplane.components.component import API_SERVER
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, dig, is_deleting, is_true
from hostplane.operator import records
from hostplane.operator.data import age, archive, inheriting, loading, storage
from hostplane.operator.data.adapting import Adapter
from hostplane.operator.data.archive import Entry, Header
from hostplane.programs import catalog


@dataclass(frozen=True)
class Upload:
    path: Path
    keys: list[str]
    header: Header
    restore: Restore

    @classmethod
    async def checked(cls, path: Path, identity: Path | None, *, take_over: bool) -> "Upload":
        """The whole file is read and rehearsed, so that a bad one is refused before anything is made."""
        if path.exists() and not path.is_file():
            raise InputError(f"{path} must be an ordinary file, as it is read twice")
        keys = age.identities(documents.read(identity), str(identity)) if identity else []
        reader = _reader(path, keys)
        header, pages = await reader.contents()
        inheriting.check_keys(header, take_over=take_over)
        rehearsal = Adapter(header.keys, header.keys, detach=not take_over)
        async for page in pages:
            for entry in page:
                rehearsal.adapt(entry)
        return cls(path, keys, header, Restore(upload=reader.checksum, take_over=take_over))

    def spec(self, target: Target, version: str | None) -> Object:
        """A laptop may lack the source's patch, and any patch of a minor reads its data."""
        exact = self.header.version
        at_hand = not target.embedded or catalog.find(API_SERVER, exact)
        spec = successor.of(self.header.spec, version or (exact if at_hand else versions.minor(exact)))
        if not self.restore.take_over:
            spec = successor.portable(successor.detached(spec))
        if target.embedded:
            spec = successor.as_processes(spec)
        inheriting.check(self.header, spec)
        return model.write(spec) | {"restore": model.write(self.restore)}

    async def unfinished(self, client: Client, resource: Object) -> Object | None:
        """The cluster that an earlier run of this command left waiting."""
        key = Key.of(resource)
        live = await client.find(HCP, key.name, key.namespace)
        same = live and spec_of(live).restore == self.restore
        return live if live and same and not is_true(live, RESTORED) and not is_deleting(live) else None

    async def check_target(self, target: Target, client: Client, spec: Spec) -> None:
        if self.restore.take_over:
            inheriting.check_gone(self.header, await client.list_all(HCP, "" if target.embedded else target.namespace))
        for kind, name in references(spec):
            if not await client.find(kind, name, target.namespace):
                raise InputError(f"make the {kind.name} {target.namespace}/{name} first: backups hold no copy of it")

    async def send(self, target: Target, client: Client, resource: Object, timeout: float) -> None:
        name, take_over = Key.of(resource).name, self.restore.take_over
        resource = await waiting.until(target, client, resource, timeout, _is_expecting)
        if is_true(resource, RESTORED):
            return
        record, site = await records.read(client, resource)
        target.progress.say("sending the data", name)
        try:
            async with etcd_access.connect(target, resource, record, site) as etcd:
                await loading.load(etcd, self._pages(), Adapter(self.header.keys, record.keys, detach=not take_over))
            await client.apply(inheriting.receipt(self.header, resource["status"]["namespace"], take_over=take_over))
        except HostplaneError as error:
            raise HostplaneError(f"{error}. {name} serves nothing yet: run this command again, or delete it") from None

    def note_move(self, target: Target, resource: Object) -> None:
        if self.restore.take_over and dig(resource, "status", "endpoint") != self.header.endpoint:
            target.progress.note(f"Workers still call {self.header.endpoint}: make that lead to the new endpoint.")

    async def _pages(self) -> AsyncIterator[list[Entry]]:
        reader = _reader(self.path, self.keys)
        async for page in (await reader.contents()).pages:
            yield page
        if reader.checksum != self.restore.upload:
            raise HostplaneError(f"{self.path} was replaced meanwhile")


def _reader(path: Path, keys: list[str]) -> archive.Reader:
    return archive.Reader(age.decrypted(storage.read_file(path), keys, str(path), "--identity"), str(path))


def _is_expecting(live: Object) -> bool:
    waits = condition(live, RESTORED).get("reason") == AWAITING_UPLOAD and is_true(live, etcd_access.ETCD_READY)
    return waits or is_true(live, RESTORED)
