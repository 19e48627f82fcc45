"""Leader election on a Lease, compatible with client-go's."""

import asyncio
import logging
import math
import random
import socket
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client, ConflictError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig
from hostplane.kube.tasks import alongside

log = logging.getLogger(__name__)


class LeadershipLostError(HostplaneError):
    pass


@dataclass(frozen=True)
class Timing:
    lease_duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2


class Election:
    def __init__(self, client: Client, lease: Key, timing: Timing | None = None, identity: str = "") -> None:
        self._client, self._key, self._timing = client, lease, timing or Timing()
        self._identity = identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        self._seen: tuple[Object | None, float] = (None, 0.0)

    @asynccontextmanager
    async def leading(self) -> AsyncIterator[None]:
        """Wait to become leader. If the Lease cannot be renewed, the block is cancelled with LeadershipLostError."""
        while not await self._try_to_hold():
            await asyncio.sleep(self._timing.retry_period * random.uniform(1, 1.2))
        log.info("leading on Lease %s", self._key)
        try:
            async with alongside(self._renew()):
                yield
        finally:
            await self._release()

    async def _renew(self) -> None:
        try:
            while True:
                await asyncio.sleep(self._timing.retry_period)
                async with asyncio.timeout(self._timing.renew_deadline):
                    while not await self._try_to_hold():
                        if self._holder() not in ("", self._identity):
                            raise LeadershipLostError(f"{self._holder()} took the Lease {self._key}")
                        await asyncio.sleep(self._timing.retry_period)
        except TimeoutError:
            raise LeadershipLostError(f"could not renew the Lease {self._key} in time") from None

    async def _try_to_hold(self) -> bool:
        try:
            lease = await self._client.find(kinds.LEASE, self._key.name, self._key.namespace)
            if lease is None:
                fresh = kinds.LEASE.new(self._key.name, self._key.namespace, spec=self._claim({}))
                self._observe(await self._client.create(fresh))
                return True
            self._observe(lease)
            spec = lease.get("spec", {})
            # Clocks differ between machines, so a Lease's age counts from when we saw it change.
            expired = time.monotonic() - self._seen[1] > spec.get("leaseDurationSeconds", 0)
            if self._holder() not in ("", self._identity) and not expired:
                return False
            self._observe(await self._client.replace(lease | {"spec": self._claim(spec)}))
        except ConflictError:
            return False
        except HostplaneError as error:
            log.warning("Lease %s: %s", self._key, error)
            return False
        return True

    async def _release(self) -> None:
        """Let a successor start at once. Failing costs it only the wait."""
        with suppress(HostplaneError, TimeoutError):
            async with asyncio.timeout(self._timing.retry_period):
                lease = await self._client.get(kinds.LEASE, self._key.name, self._key.namespace)
                if dig(lease, "spec", "holderIdentity") == self._identity:
                    await self._client.replace(lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    def _claim(self, spec: Object) -> Object:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = spec | {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        return spec | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._timing.lease_duration)}

    def _observe(self, lease: Object) -> None:
        if lease.get("spec") != self._seen[0]:
            self._seen = (lease.get("spec"), time.monotonic())

    def _holder(self) -> str:
        return str(dig(self._seen[0], "holderIdentity", default=""))
