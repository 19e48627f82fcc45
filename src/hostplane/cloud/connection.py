"""A cloud config that has been shown to work, with its client, and the place where one replaces another."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from hostplane.azure import resource_types
from hostplane.azure.client import ArmClient, Resource
from hostplane.azure.config import CloudConfig
from hostplane.azure.errors import ArmError, OperationFailed
from hostplane.azure.ids import ResourceId
from hostplane.cloud.nodes.inventory import Inventory
from hostplane.cloud.resources import has_failed
from hostplane.kube.tasks import settle

log = logging.getLogger(__name__)

AGENT = "cloud-controller-manager"


@dataclass(eq=False)
class Cloud:
    config: CloudConfig
    arm: ArmClient
    zones: list[str]  # of the region
    inventory: Inventory
    users: int = 0

    @classmethod
    async def connect(cls, config: CloudConfig, environ: Mapping[str, str]) -> "Cloud":
        """Fails unless Azure accepts the credentials and knows the subscription and the resource group."""
        arm = await ArmClient.connect(config, environ, user_agent=AGENT)
        try:
            compute, _ = await settle([arm.provider(config.subscription_id, "Microsoft.Compute"), _probe(arm, config)])
        except BaseException:
            await arm.close()
            raise
        return cls(config, arm, _zones(compute, config.location), Inventory(arm, config))

    async def write(self, id: ResourceId, held: Resource | None, wanted: Resource) -> Resource:
        """Replace what was read as `held`, provided that nobody has changed or created it since."""
        log.debug("writing %s", id)
        return await self.arm.put(id, wanted, etag=(held or {}).get("etag"), create=held is None)

    async def write_or_undo(self, id: ResourceId, held: Resource | None, wanted: Resource) -> Resource:
        """For what a batch shares. A failed operation can leave its content behind, and that would fail all others."""
        try:
            return await self.write(id, held, wanted)
        except OperationFailed as error:
            if error.invalid and (left := await self.arm.find(id)) and has_failed(left):
                await (self.write(id, left, held | {"etag": left.get("etag")}) if held else self.delete(id, left))
            raise

    async def delete(self, id: ResourceId, held: Resource) -> None:
        log.debug("deleting %s", id)
        await self.arm.delete(id, etag=held.get("etag"))


class Connection:
    """The cloud in use. A pass finishes with the one that it began with, so a swap stops nothing."""

    def __init__(self) -> None:
        self._current: Cloud | None = None
        self._listeners: list[Callable[[], None]] = []
        self.configured = asyncio.Event()

    def on_swap(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    async def swap(self, cloud: Cloud | None) -> None:
        """None parks the controllers."""
        old, self._current = self._current, cloud
        self.configured.set()
        for listener in self._listeners:
            listener()
        await self._close_if_idle(old)

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Cloud | None]:
        if cloud := self._current:
            cloud.users += 1
        try:
            yield cloud
        finally:
            if cloud:
                cloud.users -= 1
                await self._close_if_idle(cloud)

    async def _close_if_idle(self, cloud: Cloud | None) -> None:
        if cloud and cloud is not self._current and not cloud.users:
            await cloud.arm.close()


async def _probe(arm: ArmClient, config: CloudConfig) -> Resource:
    try:
        return await arm.get(ResourceId.of(config.subscription_id, config.resource_group, resource_types.VM, AGENT))
    except ArmError as error:
        if error.not_found and error.code != "ResourceGroupNotFound":
            return {}
        raise


def _zones(provider: Resource, location: str) -> list[str]:
    return sorted(
        zone
        for kind in provider.get("resourceTypes") or []
        if kind.get("resourceType", "").lower() == "virtualmachines"
        for mapping in kind.get("zoneMappings") or []
        if mapping["location"].replace(" ", "").lower() == location.replace(" ", "").lower()
        for zone in mapping.get("zones") or []
    )
