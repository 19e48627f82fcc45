"""Making and deleting one resource, safely after any earlier attempt and without touching anyone else's."""

import asyncio
from collections.abc import Callable

from hostplane.azure import resource_types
from hostplane.azure.client import ArmClient, Resource
from hostplane.azure.errors import ArmError
from hostplane.azure.ids import ResourceId
from hostplane.azure.retries import Patience
from hostplane.errors import HostplaneError
from hostplane.kube.objects import dig
from hostplane.machines.provider import TerminalError

Owns = Callable[[Resource], bool]


def state(resource: Resource) -> str:
    return str(dig(resource, "properties", "provisioningState", default="Succeeded"))


async def make(arm: ArmClient, id: ResourceId, wanted: Resource, owns: Owns) -> Resource:
    """What an earlier attempt left is waited for or mended, and never replaced."""
    if id.is_a(resource_types.VM) or await arm.find(id) is None:  # only VMs are documented to heed If-None-Match
        try:
            return await arm.put(id, wanted, create=True)
        except ArmError as error:
            if not error.stale:
                raise
    held = await _at_rest(arm, id)
    if not owns(held):
        raise TerminalError(f"{id} already exists, and was not made for this")
    return await arm.put(id, held, etag=held.get("etag")) if state(held) != "Succeeded" else held


async def remove(arm: ArmClient, id: ResourceId, owns: Owns) -> None:
    if (held := await arm.find(id)) and owns(held):
        await arm.delete(id)


async def _at_rest(arm: ArmClient, id: ResourceId) -> Resource:
    patience, waited, attempt = Patience(), 0.0, 0
    while state(held := await arm.get(id)) not in ("Succeeded", "Failed", "Canceled"):
        if waited > patience.operation:
            raise HostplaneError(f"{id} is still {state(held)}")
        await asyncio.sleep(pause := patience.pause(attempt))
        waited, attempt = waited + pause, attempt + 1
    return held
