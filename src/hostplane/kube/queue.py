"""The work queue that drives every controller."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from prometheus_client import Counter, Gauge, Histogram

from hostplane.errors import HostplaneError
from hostplane.kube.client import ConflictError

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

_DEPTH = Gauge("hostplane_queue_depth", "Keys that wait for a worker.", ["queue"])
_WORKERS = Gauge("hostplane_queue_workers", "Workers that are running, idle or busy.", ["queue"])
_ERRORS = Counter("hostplane_reconcile_errors", "Passes that failed and will be tried again.", ["queue"])
_SECONDS = Histogram("hostplane_reconcile_seconds", "How long a pass takes.", ["queue"])

_FIRST_RETRY = 0.05


class Queue(Generic[K]):
    """Calls `reconcile` with a key after it was added: never twice at once, and once for any number of additions.

    `reconcile` works from current state. It returns None, or the seconds after which to call it again. If it raises,
    it is called again after a delay that doubles up to `max_backoff`.
    """

    def __init__(
        self, name: str, reconcile: Callable[[K], Awaitable[float | None]], *, workers: int, max_backoff: float = 30
    ) -> None:
        self._name, self._reconcile, self._workers, self._max_backoff = name, reconcile, workers, max_backoff
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._wanted: set[K] = set()
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._backoff: dict[K, float] = {}
        _DEPTH.labels(name).set_function(self._ready.qsize)
        _ERRORS.labels(name)

    def add(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._active:
                self._ready.put_nowait(key)

    async def run(self) -> None:
        """Until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(self._workers):
                    tasks.create_task(self._work())
        finally:
            for timer in self._timers.values():
                timer.cancel()

    async def _work(self) -> None:
        with _WORKERS.labels(self._name).track_inprogress():
            while True:
                key = await self._ready.get()
                self._wanted.remove(key)
                self._active.add(key)
                if timer := self._timers.pop(key, None):
                    timer.cancel()
                delay = await self._attempt(key)
                self._active.remove(key)
                if key in self._wanted:
                    self._ready.put_nowait(key)
                elif delay is not None:
                    self._timers[key] = asyncio.get_running_loop().call_later(max(delay, 0), self.add, key)
                await asyncio.sleep(0)  # a run of passes that never wait must not starve the watches

    async def _attempt(self, key: K) -> float | None:
        try:
            with _SECONDS.labels(self._name).time():
                delay = await self._reconcile(key)
        except ConflictError:
            pass  # the cache was behind, which is routine
        except Exception as error:
            _ERRORS.labels(self._name).inc()
            log.warning("%s %s: %s", self._name, key, error, exc_info=not isinstance(error, HostplaneError))
        else:
            self._backoff.pop(key, None)
            return delay
        self._backoff[key] = min(self._backoff.get(key, _FIRST_RETRY / 2) * 2, self._max_backoff)
        return self._backoff[key]
