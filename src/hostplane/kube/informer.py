"""A cache of one kind, kept current by list and watch."""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, ValuesView

import msgspec

from hostplane.errors import HostplaneError
from hostplane.kube.client import Client, api_error, decode
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key

log = logging.getLogger(__name__)

Handler = Callable[[Object | None, Object | None], None]
"""Called with an object before and after a change; None stands for absent. It must not block or fail."""

_FIRST_RETRY, _LAST_RETRY = 0.05, 2.0


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Informer:
    """Cached objects are shared: never change one. `slim` cuts an object down to what is read, and keeps its metadata.

    The server is asked to end each watch within `period` seconds, so a longer silence shows a dead connection.
    """

    def __init__(
        self,
        client: Client,
        kind: Kind,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        slim: Callable[[Object], Object] = lambda obj: obj,
        period: int = 30,
    ) -> None:
        self.kind = kind
        self.synced = asyncio.Event()
        self.problem: str | None = "not listed yet"
        """Why the cache may be out of date, or None."""
        self._client, self._namespace, self._slim, self._period = client, namespace, slim, period
        self._filter = {"labelSelector": labels, "fieldSelector": fields}
        self._objects: dict[Key, Object] = {}
        self._sizes: dict[Key, int] = {}
        self._size = 0
        self._handlers: list[Handler] = []
        self._version = 0
        self._attempted = asyncio.Event()
        client.learn(kind)

    def get(self, name: str, namespace: str = "") -> Object | None:
        return self._objects.get(Key(namespace, name))

    def values(self) -> ValuesView[Object]:
        return self._objects.values()

    def on_change(self, handler: Handler) -> None:
        self._handlers.append(handler)

    def on_touch(self, handler: Callable[[Object], object]) -> None:
        """Call `handler` with both sides of every change, as when mapping objects to the keys of a queue."""

        def each_side(*sides: Object | None) -> None:
            for side in filter(None, sides):
                handler(side)

        self.on_change(each_side)

    def index(self, terms: Callable[[Object], Iterable[str]]) -> "Index":
        index = Index(terms)
        for obj in self.values():
            index.update(None, obj)
        self._handlers.insert(0, index.update)
        return index

    def remember(self, obj: Object) -> Object:
        """Take in the answer to our own write, so that the next pass does not act on the state before it."""
        obj["metadata"].pop("managedFields", None)
        if _version(obj) > self._version:
            self._store(obj)
        return obj

    async def ready(self) -> None:
        """Wait for the first list, and fail with its cause if it cannot be had."""
        await self._attempted.wait()
        if not self.synced.is_set():
            raise HostplaneError(self.problem)

    async def run(self) -> None:
        """Until cancelled. After any failure it lists again, which also covers a cluster restored to an older state."""
        try:
            await self._follow()
        finally:
            self._attempted.set()

    async def _follow(self) -> None:
        delay = _FIRST_RETRY
        while True:
            try:
                await self._list()
                while True:
                    await self._watch()
                    delay = _FIRST_RETRY
            except (HostplaneError, msgspec.DecodeError) as error:
                problem = f"cannot watch {self.kind.plural}: {error}"
                if problem != self.problem:
                    log.warning("%s", problem)
                self.problem = problem
                self._attempted.set()
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(delay * 2, _LAST_RETRY)

    async def _list(self) -> None:
        listed: dict[Key, Object] = {}
        sizes: dict[Key, int] = {}
        size = 0
        async for version, items in self._client.pages(self.kind, self._namespace, self._filter):
            self._version = int(version or 0)
            for item in items:
                obj = decode(self.kind, item)
                key = Key.of(obj)
                listed[key], sizes[key] = self._slim(obj), len(item)
                size += len(item)
                self._client.check_size(size)
        before, self._objects, self._sizes, self._size = self._objects, listed, sizes, size
        for key, old in before.items():
            if key not in listed:
                self._notify(old, None)
        for key, new in listed.items():
            if key not in before or _version(before[key]) != _version(new):
                self._notify(before.get(key), new)
        self.synced.set()
        self._attempted.set()

    async def _watch(self) -> None:
        seconds = random.randint((self._period + 1) // 2, self._period)
        query = self._filter | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._version),
            "timeoutSeconds": str(seconds),
        }
        async with self._client.stream(self.kind.path(namespace=self._namespace), query, silence=seconds + 5) as lines:
            self.problem = None
            async for line in lines:
                self._handle(msgspec.json.decode(line, type=_Event))
        await asyncio.sleep(_FIRST_RETRY)  # a server that is shutting down ends every watch at once

    def _handle(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise api_error(500, event.object)
        obj = decode(self.kind, event.object)
        self._version = _version(obj)
        if event.type == "BOOKMARK":
            return
        key = Key.of(obj)
        self._size -= self._sizes.pop(key, 0)
        if event.type != "DELETED":
            self._sizes[key] = len(event.object)
            self._size += len(event.object)
            self._client.check_size(self._size)
            self._store(obj)
        elif key in self._objects and _version(self._objects[key]) <= self._version:
            self._notify(self._objects.pop(key), None)

    def _store(self, obj: Object) -> None:
        key = Key.of(obj)
        old = self._objects.get(key)
        if old is None or _version(old) < _version(obj):
            self._objects[key] = new = self._slim(obj)
            self._notify(old, new)

    def _notify(self, old: Object | None, new: Object | None) -> None:
        for handler in self._handlers:
            handler(old, new)


class Index:
    """An informer's objects by some term, such as their owner."""

    def __init__(self, terms: Callable[[Object], Iterable[str]]) -> None:
        self._terms = terms
        self._objects: dict[str, dict[Key, Object]] = defaultdict(dict)

    def __getitem__(self, term: str) -> list[Object]:
        return list(self._objects.get(term, {}).values())

    def __iter__(self) -> Iterator[str]:
        return iter(self._objects)

    def update(self, old: Object | None, new: Object | None) -> None:
        if old:
            for term in set(self._terms(old)):
                del self._objects[term][Key.of(old)]
                if not self._objects[term]:
                    del self._objects[term]
        if new:
            for term in self._terms(new):
                self._objects[term][Key.of(new)] = new


def _version(obj: Object) -> int:
    # Within one kind, Kubernetes guarantees that resourceVersions are integers that grow.
    return int(obj["metadata"]["resourceVersion"])
