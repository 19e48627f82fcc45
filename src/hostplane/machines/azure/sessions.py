"""Signed-in clients, each with what it has lately looked up, so that a hundred Machines ask Azure once."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hostplane import documents
from hostplane.azure import config, resource_types
from hostplane.azure.client import ArmClient
from hostplane.azure.config import CloudConfig
from hostplane.azure.ids import ResourceId
from hostplane.components.azure_cloud import AUTHORITIES
from hostplane.components.cloud_manager import CONFIG
from hostplane.errors import InputError
from hostplane.kube.objects import dig
from hostplane.machines.azure.checks import Subnet
from hostplane.machines.azure.resources import Size
from hostplane.machines.azure.spec import PATH, Spec

T = TypeVar("T")

_IDLE_SESSIONS = 4
_SIZE_SECONDS, _SUBNET_SECONDS = 600, 10

_parse = lru_cache(maxsize=1)(config.parse)


class Session:
    def __init__(self, cloud: CloudConfig, environ: dict[str, str]) -> None:
        self.cloud, self.users = cloud, 0
        self._environ = environ
        self._client: ArmClient | None = None
        self._known: dict[Hashable, tuple[float, asyncio.Task[Any]]] = {}

    async def arm(self) -> ArmClient:
        async def connect() -> ArmClient:
            self._client = await ArmClient.connect(self.cloud, self._environ, user_agent="machine-controller")
            return self._client

        return await self._once("client", float("inf"), connect)

    async def size(self, name: str) -> Size:
        async def offered() -> dict[str, Size | None]:
            here = {"$filter": f"location eq '{location}'"}
            skus = await (await self.arm()).list(self.cloud.subscription_id, None, resource_types.SKU, here)
            return {sku["name"].lower(): Size.of(sku) for sku in skus if sku["resourceType"] == "virtualMachines"}

        location = self.cloud.location.replace(" ", "").lower()
        if size := (await self._once("sizes", _SIZE_SECONDS, offered)).get(name.lower()):
            return size
        raise InputError(f"{PATH}.vmSize: {name} is not offered to this subscription in {location}")

    async def subnet(self, id: ResourceId) -> Subnet:
        async def look_up() -> Subnet:
            arm = await self.arm()
            if (subnet := await arm.find(id)) is None:
                raise InputError(f"{PATH}.subnetName: there is no subnet {id.name} in {id.parent}")
            table = dig(subnet, "properties", "routeTable", "id")
            return Subnet.of(subnet, await arm.find(ResourceId.parse(table)) if table else None)

        return await self._once(id, _SUBNET_SECONDS, look_up)

    async def close(self) -> None:
        tasks = [task for _, task in self._known.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._client:
            await self._client.close()

    async def _once(self, key: Hashable, seconds: float, ask: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Callers share one attempt, and its result for a while. A failure is forgotten at once."""
        until, task = self._known.get(key, (0.0, None))
        if task is None or (task.done() and time.monotonic() > until):
            task = asyncio.create_task(ask())
            task.add_done_callback(lambda done: (done.cancelled() or done.exception()) and self._known.pop(key, None))
            self._known[key] = (time.monotonic() + seconds, task)
        result: T = await asyncio.shield(task)
        return result


class Sessions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[Hashable, Session] = {}

    def cloud(self) -> CloudConfig:
        """As it is now: credentials rotate."""
        return _parse(documents.read(self._folder / CONFIG), CONFIG)

    @asynccontextmanager
    async def use(self, spec: Spec) -> AsyncIterator[Session]:
        """As the spec's service principal if it has one, or else as the cluster's. The environment has no say."""
        cloud, environ, authorities = self.cloud(), dict(os.environ), self._folder / AUTHORITIES
        if spec.client_id and spec.client_secret:
            own = {"aad_client_id": spec.client_id, "aad_client_secret": spec.client_secret}
            cloud = msgspec.structs.replace(cloud, tenant_id=spec.tenant_id or cloud.tenant_id, **own)
        trusted = documents.read(authorities) if authorities.exists() else b""
        if trusted:
            environ["SSL_CERT_FILE"] = str(authorities)
        key = (msgspec.json.encode(cloud), trusted)
        session = self._open.pop(key) if key in self._open else Session(cloud, environ)
        self._open[key] = session  # now the latest
        session.users += 1
        try:
            yield session
        finally:
            session.users -= 1
            await self.close(keep=_IDLE_SESSIONS)

    async def close(self, keep: int = 0) -> None:
        """All idle sessions but the latest `keep`."""
        idle = [key for key, session in reversed(self._open.items()) if not session.users]
        for session in [self._open.pop(key) for key in idle[keep:]]:
            await session.close()
