"""Telling how long a cluster has gone without a request from outside its control plane."""

import asyncio
import time
from dataclasses import dataclass

from hostplane.errors import HostplaneError
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.tasks import settle
from hostplane.operator.tenants import MAX_BYTES

# With sleepAfter, the API server audits just those requests, and counts what it audits.
_COUNTER = b"apiserver_audit_event_total "
_LONGEST_PAUSE = 60


@dataclass
class Idleness:
    """Held in memory only: a new operator waits the whole time again, which errs towards staying awake."""

    counts: list[bytes] | None = None
    since: float = 0
    next_look: float = 0

    async def seconds_left(self, servers: list[Config], limit: float) -> float:
        """Until it should be asked again; zero if every API server has been idle for `limit` seconds."""
        now = time.monotonic()
        if now < self.next_look <= now + limit:
            return self.next_look - now
        try:
            counts = await settle(map(_requests, servers))
        except (HostplaneError, OSError):  # a server that is too busy to answer is not idle
            counts = None
        if counts is None or counts != self.counts:
            self.counts, self.since = counts, now
        pause = min(self.since + limit - now, limit / 4, _LONGEST_PAUSE)
        self.next_look = now + pause
        return max(pause, 0)


async def _requests(server: Config) -> bytes:
    async with (
        asyncio.timeout(15),
        Client(server, max_bytes=MAX_BYTES) as client,
        client.stream("/metrics", {}, silence=None) as lines,
    ):
        return await anext((line async for line in lines if line.startswith(_COUNTER)), b"")
