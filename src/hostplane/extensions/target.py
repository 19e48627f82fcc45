"""A cluster that extensions are installed in, and the watches that its installations share."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from hostplane.extensions import health, marks, shaping
from hostplane.extensions.marks import EXTENSION, Ref
from hostplane.kube import kinds
from hostplane.kube.applier import digest
from hostplane.kube.client import ApiError, Client, ConflictError, UnknownKindError, UnreachableError
from hostplane.kube.config import Config
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key, annotations, labels

T = TypeVar("T")

HOSTED_BYTES = 16 * 2**20  # per answer and per watched kind; a chart's CRDs can be large
_AUTOSCALER = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
_KEPT_METADATA = {"name", "namespace", "uid", "resourceVersion", "deletionTimestamp"}
_CAUSE_LENGTH = 300


class Target:
    """`wake` gets the name of an extension one of whose objects has changed."""

    def __init__(self, config: Config, wake: Callable[[str], None], *, hosted: bool) -> None:
        self.client = Client(config, max_bytes=HOSTED_BYTES) if hosted else Client(config)
        self.hosted = hosted
        self._wake = wake
        self._tasks: set[asyncio.Task[Any]] = set()
        self._watches: dict[Kind, tuple[Informer, asyncio.Task[None]]] = {}
        self._watchers: dict[str, set[Kind]] = {}
        self._closed = False

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """It is cancelled when the cluster stops serving, so that no worker waits for one that is gone."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if self._closed:
            task.cancel()
        return task

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.client.close()

    def watch(self, extension: str, wanted: Iterable[Kind]) -> dict[Kind, Informer]:
        """Caches of summaries, for these kinds. A kind is watched for as long as some extension wants it."""
        self._watchers[extension] = own = set(wanted)
        if not own:
            del self._watchers[extension]
        for kind in own - self._watches.keys():
            cache = Informer(self.client, kind, labels=EXTENSION, slim=summary, period=600)
            cache.on_touch(lambda obj: self._wake(obj["extension"]))
            self._watches[kind] = cache, self.start(cache.run())
        for kind in self._watches.keys() - set().union(*self._watchers.values()):
            self._watches.pop(kind)[1].cancel()
        return {kind: self._watches[kind][0] for kind in own}

    async def kind(self, ref: Ref) -> Kind:
        return await self.client.kind_of({"apiVersion": ref.api_version, "kind": ref.kind})

    async def served(self, pairs: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Kind]:
        """Those of these apiVersions and kinds that the cluster serves."""
        found = {}
        for pair in set(pairs):
            with suppress(UnknownKindError):
                found[pair] = await self.kind(Ref(*pair, "", ""))
        return found

    async def find(self, ref: Ref) -> Object | None:
        """A kind that is not served has no objects."""
        try:
            return await self.client.find(await self.kind(ref), ref.name, ref.namespace)
        except UnknownKindError:
            return None

    async def apply(self, obj: Object, *, dry_run: bool = False) -> Object:
        try:
            return await self.client.apply(obj, manager=marks.FIELD_MANAGER, dry_run=dry_run)
        except ApiError as error:
            if obj["kind"] == kinds.SECRET.name and error.is_refusal:  # the answer may quote its values
                raise ApiError(422 if error.status == 422 else 400, f"{Ref.of(obj)} is refused as invalid") from None
            raise

    async def delete(self, live: Object) -> None:
        """That very object, and no later one of its name."""
        key, same = Key.of(live), {"uid": live["metadata"]["uid"]}
        with suppress(ConflictError):
            await self.client.delete(await self.client.kind_of(live), key.name, key.namespace, preconditions=same)

    async def preserving(self, wanted: Object, live: Object) -> Object:
        autoscalers = []
        if shaping.replicas_differ(wanted, live) and (namespace := Key.of(live).namespace):
            autoscalers = (await self.client.request("GET", _AUTOSCALER.path(namespace=namespace)))["items"]
        return shaping.preserving(wanted, live, autoscaled=shaping.is_autoscaled(wanted, autoscalers))


async def result(task: asyncio.Task[T]) -> T:
    """If the task is cancelled and its caller is not, that is a failure like any other."""
    try:
        return await task
    except asyncio.CancelledError:
        if (caller := asyncio.current_task()) and caller.cancelling():
            raise
        raise UnreachableError("the work was interrupted") from None


def summary(live: Object) -> Object:
    """All that is cached of an object. Its content changes with whatever could be drift, but not with status."""
    metadata, checked = live["metadata"], not marks.has(live, "skip-health-check")
    body = {key: value for key, value in live.items() if key not in ("metadata", "status")}
    return {
        "metadata": {key: metadata[key] for key in metadata.keys() & _KEPT_METADATA},
        "extension": labels(live).get(EXTENSION, ""),
        "content": digest([metadata["uid"], labels(live), annotations(live), body]),
        "ailment": health.ailment(live)[:_CAUSE_LENGTH] if checked else "",
        "rollout": health.rollout(live)[:_CAUSE_LENGTH] if checked else "",
    }
