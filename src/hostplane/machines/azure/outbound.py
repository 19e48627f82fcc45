"""A way out for VMs that have none: an outbound rule, which lets nothing in.

A NIC can be behind one public load balancer only, so the rule is on the one that Services use. It comes with the first
Machine that needs it and goes with the last, so whoever deletes a cluster need only wait for its Machines.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from hostplane.azure import resource_types as types
from hostplane.azure.client import ArmClient, Resource
from hostplane.azure.errors import ArmError
from hostplane.azure.ids import ResourceId
from hostplane.kube.objects import dig
from hostplane.kube.tasks import settle
from hostplane.machines.azure import resources, writing
from hostplane.machines.azure.resources import CLUSTER_TAG, FAMILIES, Place, link

_FRONTENDS, _POOLS, _RULES = "frontendIPConfigurations", "backendAddressPools", "outboundRules"
_NAMES = {"IPv4": "outbound", "IPv6": "outbound-IPv6"}
_ATTEMPTS = 10  # the cloud-controller-manager writes the same load balancer

Change = Callable[[Resource | None], Resource | None]


class Outbound:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._joining = 0
        self._made: set[str] = set()
        self._tidy_as_of = 0.0

    @asynccontextmanager
    async def pools(
        self, arm: ArmClient, place: Place, families: Iterable[str]
    ) -> AsyncIterator[dict[str, ResourceId]]:
        """By family. They stay for as long as the block does, in which a NIC is to join them."""
        pools = {family: _balancer(place).child(_POOLS, _NAMES[family]) for family in families}
        if not pools:
            yield pools
            return
        self._joining += 1
        try:
            async with self._turn:
                if missing := sorted(pools.keys() - self._made):
                    await settle(_make_address(arm, place, family) for family in missing)
                    await _update(arm, place, lambda held: _with_rules(held, place, missing))
                    self._made.update(missing)
            yield pools
        except ArmError:
            self._made.clear()  # someone may have removed them
            raise
        finally:
            self._joining -= 1

    async def release(self, arm: ArmClient, place: Place) -> None:
        """Remove it all if no NIC uses it. While one is joining, that is left to its Machine's deletion."""
        asked = time.monotonic()
        async with self._turn:
            if self._joining or self._tidy_as_of > asked:
                return
            began = time.monotonic()
            self._made.clear()
            if not _in_use(await _update(arm, place, _without_rules)):
                await settle(writing.remove(arm, _address(place, each), _owner(place)) for each in FAMILIES)
            self._tidy_as_of = began


def _balancer(place: Place) -> ResourceId:
    return place.id(types.LOAD_BALANCER, place.cloud.load_balancer_name)


def _address(place: Place, family: str) -> ResourceId:
    return place.id(types.PUBLIC_IP, f"{place.infra_id}-{_NAMES[family]}")


def _owner(place: Place) -> writing.Owns:
    return lambda held: resources.has_tags(held, {CLUSTER_TAG: place.infra_id})


async def _make_address(arm: ArmClient, place: Place, family: str) -> None:
    wanted = resources.public_ip(place.cloud.location, {CLUSTER_TAG: place.infra_id}, family)
    await writing.make(arm, _address(place, family), wanted, _owner(place))


async def _update(arm: ArmClient, place: Place, change: Change) -> Resource | None:
    """The load balancer as it then is."""
    id, attempt = _balancer(place), 0
    while True:
        held = await arm.find(id)
        wanted, etag = change(held), dig(held, "etag")
        if wanted == held and writing.state(held or {}) == "Succeeded":
            return held
        try:
            if wanted:
                return await arm.put(id, wanted, etag=etag, create=held is None)
            await arm.delete(id, etag=etag)
            return None
        except ArmError as error:
            if not error.stale or (attempt := attempt + 1) == _ATTEMPTS:
                raise


def _with_rules(held: Resource | None, place: Place, families: Iterable[str]) -> Resource:
    id, says = _balancer(place), dict(dig(held, "properties", default={}))
    for family in families:
        name = _NAMES[family]
        rule = {
            "protocol": "All",
            "enableTcpReset": True,
            _FRONTENDS: [link(id.child(_FRONTENDS, name))],
            "backendAddressPool": link(id.child(_POOLS, name)),
        }
        parts = {_FRONTENDS: {"publicIPAddress": link(_address(place, family))}, _POOLS: {}, _RULES: rule}
        for kind, part in parts.items():
            if all(each["name"] != name for each in _parts(held, kind)):
                says[kind] = [*(says.get(kind) or []), {"name": name, "properties": part}]
    new = {"location": place.cloud.location, "sku": {"name": "Standard"}, "tags": {CLUSTER_TAG: place.infra_id}}
    return (held or new) | {"properties": says}


def _without_rules(held: Resource | None) -> Resource | None:
    if held is None or _in_use(held) or not _own(held, _FRONTENDS):
        return held
    kinds = (_FRONTENDS, _POOLS, _RULES)
    others = {kind: [each for each in _parts(held, kind) if each not in _own(held, kind)] for kind in kinds}
    return held | {"properties": held["properties"] | others} if others[_FRONTENDS] else None


def _in_use(balancer: Resource | None) -> bool:
    return any(_parts(pool, "backendIPConfigurations") for pool in _own(balancer, _POOLS))


def _own(balancer: Resource | None, kind: str) -> list[Resource]:
    return [each for each in _parts(balancer, kind) if each["name"] in _NAMES.values()]


def _parts(resource: Resource | None, kind: str) -> list[Resource]:
    return list(dig(resource, "properties", kind, default=[]))
