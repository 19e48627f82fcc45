"""Slow work that a pass starts and a later pass collects. Nothing of it is stored: a new operator starts it again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from hostplane.errors import HostplaneError
from hostplane.operator.context import Pass

log = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_RETRY, _LONGEST_RETRY = 2, 300


@dataclass
class Job(Generic[T]):
    subject: object
    task: asyncio.Task[None] | None = None
    result: T | None = None
    failure: Exception | None = None
    """The last attempt's, even while the next one runs."""
    delay: float = _FIRST_RETRY / 2
    retry_at: float = 0

    @property
    def resting(self) -> bool:
        return time.monotonic() < self.retry_at

    def pursue(self, current: Pass, work: Callable[[], Awaitable[T]]) -> None:
        """Start an attempt, unless one runs or the last failed a moment ago."""
        if self.resting:
            current.waits.append(self.retry_at - time.monotonic())
        elif self.result is None and (self.task is None or self.task.done()):
            wake, cluster_id = current.context.wake, current.cluster.id
            self.task = asyncio.create_task(self._attempt(cluster_id, work))
            self.task.add_done_callback(lambda task: task.cancelled() or wake(cluster_id))

    async def _attempt(self, cluster_id: str, work: Callable[[], Awaitable[T]]) -> None:
        try:
            self.result = await work()
        except Exception as error:
            log.warning("%s: %s", cluster_id, error, exc_info=not isinstance(error, HostplaneError | OSError))
            self.failure, self.delay = error, min(self.delay * 2, _LONGEST_RETRY)
            self.retry_at = time.monotonic() + self.delay


class Jobs(Generic[T]):
    """At most one for each cluster."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job[T]] = {}

    async def of(self, cluster_id: str, subject: object) -> Job[T]:
        """A job on another subject is given up."""
        if cluster_id not in self._jobs or self._jobs[cluster_id].subject != subject:
            await self.drop(cluster_id)
            self._jobs[cluster_id] = Job(subject)
        return self._jobs[cluster_id]

    async def drop(self, cluster_id: str) -> None:
        if (job := self._jobs.pop(cluster_id, None)) and job.task:
            job.task.cancel()
            await asyncio.wait([job.task])

    def cancel(self) -> None:
        for job in self._jobs.values():
            if job.task:
                job.task.cancel()
