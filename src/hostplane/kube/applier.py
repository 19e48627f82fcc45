"""The one routine that keeps sets of objects in a cluster: apply what differs, prune what was dropped."""

import asyncio
import hashlib
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from hostplane.kube import kinds
from hostplane.kube.client import Client, ConflictError
from hostplane.kube.informer import Index, Informer
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key, annotations, is_deleting, labels
from hostplane.kube.tasks import settle

OWNER = "hostplane.dev/owner"
_HASH = "hostplane.dev/hash"
# What others need in order to start goes first.
_ROUNDS = {kinds.NAMESPACE: 0, kinds.CRD: 0, kinds.DEPLOYMENT: 2, kinds.STATEFUL_SET: 2, kinds.DAEMON_SET: 2}
# Pruning these would delete what users keep in them.
_NEVER_PRUNED = (kinds.NAMESPACE, kinds.CRD)
_KEPT_METADATA = {"name", "namespace", "uid", "resourceVersion", "deletionTimestamp"}


class Applier:
    """Objects belong to an owner, named in a label. `on_drift` gets the owner of any that changes or goes.

    `watched` are the kinds that may need pruning; others are watched from their first use. With `only`, the objects
    of other owners are not even cached.
    """

    def __init__(self, client: Client, watched: Iterable[Kind], *, only: str = "") -> None:
        self.on_drift: Callable[[str], None] = lambda _: None
        self._client = client
        self._selector = f"{OWNER}={only}" if only else OWNER
        self._caches: dict[Kind, tuple[Informer, Index]] = {}
        self._unstarted: asyncio.Queue[Informer] = asyncio.Queue()
        self._written: dict[tuple[Kind, Key], str] = {}
        for kind in watched:
            self._cache(kind)

    @property
    def problem(self) -> str | None:
        return next((cache.problem for cache, _ in self._caches.values() if cache.problem), None)

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task((await self._unstarted.get()).run())

    async def ready(self) -> None:
        for cache, _ in list(self._caches.values()):
            await cache.ready()

    def get(self, kind: Kind, name: str, namespace: str = "") -> Object | None:
        """The live object, with its status."""
        packed = self._cache(kind).get(name, namespace)
        return _unpack(packed) if packed else None

    async def sync(self, owner: str, objects: Sequence[Object]) -> None:
        """Make `objects` all that `owner` has. One that fails holds up no other in its round."""
        await self.apply(owner, objects)
        wanted = {(obj["kind"], Key.of(obj)) for obj in objects}
        await settle(
            self._delete(kind, obj)
            for kind, (_, by_owner) in self._caches.items()
            for obj in by_owner[owner]
            if kind not in _NEVER_PRUNED and (kind.name, Key.of(obj)) not in wanted and not is_deleting(obj)
            if (annotations(obj)[_HASH] or "").startswith(_signature(kind.name, Key.of(obj)))
        )

    async def apply(self, owner: str, objects: Sequence[Object]) -> None:
        """`sync` without pruning."""
        typed = [(await self._client.kind_of(obj), obj) for obj in objects]
        for cache in {self._cache(kind) for kind, _ in typed}:
            await cache.ready()
        stamped = [(kind, _stamp(owner, obj)) for kind, obj in typed]
        differing = [(kind, obj) for kind, obj in stamped if not self._is_current(kind, obj)]
        for current in sorted({_ROUNDS.get(kind, 1) for kind, _ in differing}):
            await settle(self._write(kind, obj) for kind, obj in differing if _ROUNDS.get(kind, 1) == current)

    def _is_current(self, kind: Kind, wanted: Object) -> bool:
        key = Key.of(wanted)
        live = self._cache(kind).get(key.name, key.namespace)
        if live is None or annotations(live).get(_HASH) != annotations(wanted)[_HASH]:
            return False
        # The server may store a value in another spelling, so what it gave back for our own write is current too.
        return self._written.get((kind, key)) == live["metadata"]["resourceVersion"] or covers(_unpack(live), wanted)

    async def _write(self, kind: Kind, wanted: Object) -> None:
        live = await self._client.apply(wanted)
        self._written[kind, Key.of(live)] = live["metadata"]["resourceVersion"]
        self._cache(kind).remember(live)

    async def _delete(self, kind: Kind, obj: Object) -> None:
        key = Key.of(obj)
        with suppress(ConflictError):  # the name has gone to another object
            await self._client.delete(kind, key.name, key.namespace, preconditions={"uid": obj["metadata"]["uid"]})

    def _cache(self, kind: Kind) -> Informer:
        if kind not in self._caches:
            cache = Informer(self._client, kind, labels=self._selector, slim=_pack, period=120)
            cache.on_change(lambda old, new: self._changed(kind, old, new))
            self._caches[kind] = cache, cache.index(lambda obj: [labels(obj)[OWNER]])
            self._unstarted.put_nowait(cache)
        return self._caches[kind][0]

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._written.pop((kind, Key.of(old)), None)
        for owner in {labels(side)[OWNER] for side in (old, new) if side}:
            self.on_drift(owner)


def covers(live: Any, wanted: Any) -> bool:
    """Whether `live` says all that `wanted` does. The server adds defaults and drops empty values."""
    if isinstance(wanted, dict):
        found = {} if live is None else live
        return isinstance(found, dict) and all(covers(found.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        items = live or []
        return isinstance(items, list) and len(items) == len(wanted) and all(map(covers, items, wanted))
    return bool(live == wanted) or (live is None and wanted == "")


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:32]


def _stamp(owner: str, obj: Object) -> Object:
    """The hash shows that a field was dropped from the wanted object, which `covers` cannot see."""
    hashed = _signature(obj["kind"], Key.of(obj)) + digest([owner, obj])
    marks = {"labels": labels(obj) | {OWNER: owner}, "annotations": annotations(obj) | {_HASH: hashed}}
    return obj | {"metadata": obj["metadata"] | marks}


def _signature(kind: str, key: Key) -> str:
    """Labels prove nothing: a Service's EndpointSlices inherit them, and so does a user's copy of an object."""
    return f"{zlib.crc32(f'{kind}/{key}'.encode()):08x}-"


def _pack(obj: Object) -> Object:
    """Cached as bytes, an object takes a fifth of the memory."""
    metadata = obj["metadata"]
    kept = {key: metadata[key] for key in metadata.keys() & _KEPT_METADATA}
    kept |= {"labels": {OWNER: labels(obj)[OWNER]}, "annotations": {_HASH: annotations(obj).get(_HASH)}}
    return {"metadata": kept, "packed": msgspec.msgpack.encode(obj)}


def _unpack(packed: Object) -> Object:
    return msgspec.msgpack.decode(packed["packed"], type=Object)
