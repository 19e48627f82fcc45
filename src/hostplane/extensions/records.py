"""What each installation has put into its cluster. It is kept in the management cluster, out of tenants' reach."""

import gzip
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from hostplane.api.extensions import GARDEN
from hostplane.errors import HostplaneError
from hostplane.extensions.marks import Ref
from hostplane.kube import kinds
from hostplane.kube.client import Client, ConflictError, NotFoundError
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig

FORMAT = 1
_PREFIX = "installation."


class Record(msgspec.Struct, frozen=True):
    format: int = FORMAT
    inputs: str = ""
    """A digest of the chart and values that were last installed with success."""
    packed: bytes = b""
    """The objects that they gave. Most passes need only their names, so they stay compressed."""
    kept_right: tuple[Ref, ...] = ()
    passing: tuple[Ref, ...] = ()
    """Hooks, and Jobs that delete themselves: they are neither watched nor made again."""
    strays: tuple[Ref, ...] = ()
    """All else that may exist. An object is named here before it is made, and until it is pruned."""
    spared: tuple[Ref, ...] = ()
    """Objects that were kept or released. They are no longer ours, but must not go with our namespace or CRDs."""

    @property
    def inventory(self) -> set[Ref]:
        return {*self.kept_right, *self.passing, *self.strays}

    def objects(self) -> dict[Ref, Object]:
        listed = msgspec.json.decode(gzip.decompress(self.packed), type=list[Object]) if self.packed else []
        return {Ref.of(obj): obj for obj in listed}

    def leaving(self, strays: Iterable[Ref], spared: Iterable[Ref] = ()) -> "Record":
        """With these strays, and these spared besides. Neither holds what is wanted, in any version of its kind."""
        wanted = {ref.identity for ref in (*self.kept_right, *self.passing)}
        kept = {ref for ref in (*self.spared, *spared) if ref.identity not in wanted}
        others = {ref for ref in strays if ref.identity not in wanted} - set(spared)
        return msgspec.structs.replace(self, strays=tuple(sorted(others)), spared=tuple(sorted(kept)))


def pack(objects: list[Object]) -> bytes:
    return gzip.compress(msgspec.json.encode(objects), 6, mtime=0)


def installation_of(secret: Object) -> str:
    """Empty if the Secret is no record."""
    name = Key.of(secret).name
    return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else ""


class Records:
    def __init__(self, client: Client, secrets: Informer) -> None:
        self._client, self._secrets = client, secrets

    def load(self, installation: str) -> Record:
        """One that is lost or damaged is empty. Installing again then finds the objects by their marks."""
        data = dig(self._secrets.get(_PREFIX + installation, GARDEN), "data", "record", default="")
        try:
            found = msgspec.msgpack.decode(b64decode(data))
            if (format_ := dig(found, "format", default=FORMAT)) != FORMAT:
                raise HostplaneError(f"its record has format {format_}, and this hostplane reads {FORMAT}")
            return msgspec.convert(found, Record)
        except msgspec.MsgspecError:
            return Record()

    async def save(self, installation: str, record: Record) -> None:
        if record == self.load(installation):
            return
        data = {"record": b64encode(msgspec.msgpack.encode(record)).decode()}
        secret = kinds.SECRET.new(_PREFIX + installation, GARDEN, type="hostplane.dev/installation", data=data)
        try:
            self._secrets.remember(await self._client.apply(secret))
        except NotFoundError:
            with suppress(ConflictError):
                await self._client.create(kinds.NAMESPACE.new(GARDEN))
            self._secrets.remember(await self._client.apply(secret))

    async def delete(self, installation: str) -> None:
        await self._client.delete(kinds.SECRET, _PREFIX + installation, GARDEN)
