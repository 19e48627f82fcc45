"""When to send a request again, and how fast once ARM has throttled us."""

import asyncio
import random
import time
from dataclasses import dataclass

from hostplane.azure.errors import ArmError


@dataclass(frozen=True)
class Patience:
    """How long one call keeps trying, in seconds. After that the caller's own queue decides."""

    first_pause: float = 0.1
    longest_pause: float = 5.0
    failures: int = 3  # how many server errors or lost answers are retried
    waiting: float = 120.0  # for a busy resource, or for throttling to end
    operation: float = 1800.0

    def pause(self, attempt: int) -> float:
        return min(self.first_pause * 1.5 ** min(attempt, 50), self.longest_pause)

    def retry_in(self, error: ArmError, attempt: int, elapsed: float) -> float | None:
        """Seconds until a request that has already been retried `attempt` times goes again; None to give up."""
        if not error.transient or (attempt >= self.failures and not error.busy and not error.throttled):
            return None
        pause = max(error.retry_after or 0, self.pause(attempt) * random.uniform(1, 1.3))
        return pause if elapsed + pause <= self.waiting else None


class Pace:
    """Stands before one of ARM's token buckets. It is open until ARM says that the bucket is empty.

    Then everyone waits out Retry-After, and the queue leaves at the refill rate rather than all at once.
    """

    def __init__(self, refill_per_second: float) -> None:
        self._gap = 1 / refill_per_second
        self._closed_until = 0.0
        self._next_turn = 0.0

    def hold(self, seconds: float) -> None:
        self._closed_until = max(self._closed_until, time.monotonic() + seconds)
        self._next_turn = max(self._next_turn, self._closed_until)

    async def turn(self) -> None:
        while (wait := self._next_turn - time.monotonic()) > 0:
            self._next_turn += self._gap
            await asyncio.sleep(wait)
            if time.monotonic() >= self._closed_until:
                return
