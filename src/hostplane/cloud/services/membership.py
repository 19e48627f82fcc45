"""Putting NICs and scale sets into backend pools, and taking them out."""

import asyncio
import copy
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from hostplane.azure import resource_types as types
from hostplane.azure.client import Resource
from hostplane.azure.config import CloudConfig
from hostplane.azure.errors import ArmError, OperationFailed
from hostplane.azure.ids import ResourceId, same_id
from hostplane.cloud.connection import Cloud
from hostplane.cloud.nodes import facts
from hostplane.cloud.nodes.inventory import FEW, Machine, primary_first
from hostplane.cloud.resources import children, has_failed, properties
from hostplane.cloud.services.lock import ResourceLock
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig, is_deleting, labels
from hostplane.kube.tasks import settle

DOOMED = "ToBeDeletedByClusterAutoscaler"  # a taint
_POOLS = "loadBalancerBackendAddressPools"
_ATTEMPTS = 5
_AT_ONCE = 100

Pools = Mapping[str, tuple[str, Resource]]
"""By id, the IP family of each pool and the pool itself."""


def is_excluded(node: Object, config: CloudConfig) -> bool:
    """Whether a Node must be out of the pools."""
    elsewhere = not same_id(facts.resource_group(node, config.resource_group), config.resource_group)
    labelled = "node.kubernetes.io/exclude-from-external-load-balancers" in labels(node)
    return elsewhere or labelled or not facts.is_managed(node)


def takes_traffic(node: Object, config: CloudConfig) -> bool:
    """Whether a Node must be in the pools. The NIC of one that is neither stays where it is."""
    return _is_eligible(node, config) and not is_deleting(node) and not facts.has_taint(node, DOOMED)


def is_reachable(node: Object, config: CloudConfig) -> bool:
    """Whether the security group must cover a Node. The NIC of one that is about to go is still in the pools."""
    return takes_traffic(node, config) if config.node_ip_pools else _is_eligible(node, config)


def _is_eligible(node: Object, config: CloudConfig) -> bool:
    if facts.is_control_plane(node) and (config.exclude_master_from_standard_lb or config.node_ip_pools):
        return False
    return not is_excluded(node, config)


@dataclass
class _Move:
    """Of one NIC, scale set or instance."""

    join: dict[str, str] = field(default_factory=dict)  # pool ids, with their families
    leave: set[str] = field(default_factory=set)  # in lower case


class Membership:
    def __init__(self, cloud: Cloud, lock: ResourceLock) -> None:
        self._cloud, self._lock = cloud, lock
        self._writes = 0

    async def fill(self, pools: Pools, inside: Collection[Object], outside: Collection[Object]) -> list[ArmError]:
        """Members that are no Node's stay: a VM often joins a pool, for outbound traffic, before its Node exists."""
        found = await self._cloud.inventory.find([*inside, *filter(facts.is_managed, outside)])
        joining, leaving = (
            [each for node in nodes if isinstance(each := found.get(facts.name(node)), Machine) and each.nic_id]
            for nodes in (inside, outside)
        )
        moves: dict[str, _Move] = defaultdict(_Move)
        staying = set(map(_holder, joining))
        for pool_id, (family, pool) in pools.items():
            members = _members(pool)
            for machine in joining:
                if family in machine.private_ips:
                    if _holder(machine) not in members:
                        moves[_holder(machine)].join[pool_id] = family
                    if "/virtualmachinescalesets/" in machine.set_id:  # so that new instances start in the pool
                        moves[machine.set_id].join[pool_id] = family
            for holder in members.intersection(map(_holder, leaving)) - staying:
                moves[holder].leave.add(pool_id.lower())
        return [each for each in found.values() if isinstance(each, ArmError)] + await self._carry_out(moves)

    async def empty(self, pools: Pools, *, nics: bool) -> bool:
        """Whether any member had to leave. Scale sets must, before a load balancer can go; NICs are detached for us."""
        config, ids = self._cloud.config, {pool_id.lower() for pool_id in pools}
        holders = {each for _, pool in pools.values() for each in _members(pool)}
        if config.vm_type != "standard":
            sets = await self._cloud.arm.list(config.subscription_id, config.resource_group, types.SCALE_SET)
            holders |= {each["id"].lower() for each in sets if _moved(each, _Move(leave=ids))}
        moves = {each: _Move(leave=ids) for each in holders if nics or "/microsoft.compute/" in each}
        before = self._writes
        if errors := await self._carry_out(moves):
            raise errors[0]
        return self._writes > before

    async def _carry_out(self, moves: Mapping[str, _Move]) -> list[ArmError]:
        siblings = defaultdict(list)
        for holder in moves:
            siblings[holder.rpartition("/")[0]].append(ResourceId.parse(holder))
        errors: list[ArmError] = []

        async def move_all(ids: list[ResourceId]) -> None:
            instances = ids[0].is_a(types.SCALE_SET_VM)
            turns = asyncio.Semaphore((instances and self._cloud.config.put_vmss_vm_batch_size) or _AT_ONCE)
            listed = await self._list(ids[0]) if len(ids) > FEW else {}

            async def move(id: ResourceId) -> None:
                try:
                    async with turns:
                        await self._move(id, listed.get(id.key), moves[id.key])
                except ArmError as error:
                    errors.append(error)

            await settle(map(move, ids))

        for models in (True, False):  # a scale set cannot change while its instances do
            await settle(move_all(ids) for ids in siblings.values() if ids[0].is_a(types.SCALE_SET) == models)
        return errors

    async def _list(self, sample: ResourceId) -> dict[str, Resource]:
        arm = self._cloud.arm
        if sample.is_a(types.SCALE_SET_VM):
            listed = await arm.list_children(sample.parent, "virtualMachines")
        else:
            listed = await arm.list(sample.subscription, sample.group, sample.type)
        return {each["id"].lower(): each for each in listed}

    async def _move(self, id: ResourceId, held: Resource | None, move: _Move) -> None:
        repair = False
        for attempt in range(1, _ATTEMPTS + 1):
            held = held or await self._cloud.arm.find(id)
            if not held or not (wanted := _moved(held, move, repair=repair)):
                return
            await self._lock.take()
            try:
                await self._cloud.write(ResourceId.parse(held["id"]), held, wanted)
            except ArmError as error:
                # What our own write left in the state Failed is ours to write again.
                repair |= isinstance(error, OperationFailed) and error.transient
                if not (error.stale or repair) or attempt == _ATTEMPTS:
                    raise
                held = None
            else:
                self._writes += 1
                return


def _holder(machine: Machine) -> str:
    return machine.id.key if machine.id.is_a(types.SCALE_SET_VM) else machine.nic_id.lower()


def _members(pool: Resource) -> set[str]:
    """The NICs and scale-set instances in a pool."""
    ending = r"(?<!/microsoft\.network)/networkinterfaces/.*|/ipconfigurations/[^/]+$"
    return {re.sub(ending, "", each["id"].lower()) for each in children(pool, "backendIPConfigurations")}


def _moved(held: Resource, move: _Move, *, repair: bool = False) -> Resource | None:
    """What to write, or None if that would change nothing. Compute resources take just the part that changes."""
    if properties(held).get("provisioningState") == "Deleting":
        return None
    says, body = copy.deepcopy(properties(held)), {"location": held.get("location")}
    if "ipConfigurations" in says:
        nics, body = [{"properties": says}], held | {"properties": says}
    elif profile := says.get("networkProfileConfiguration"):
        nics = profile.get("networkInterfaceConfigurations") or []
        body["properties"] = {"networkProfileConfiguration": profile}
    else:
        profile = dig(says, "virtualMachineProfile", "networkProfile", default={})
        nics = profile.get("networkInterfaceConfigurations") or []
        body["properties"] = {"virtualMachineProfile": {"networkProfile": profile}}
    changed = repair
    for configuration in (each for nic in nics for each in children(nic, "ipConfigurations")):
        pools = children(configuration, _POOLS)
        if len(kept := [each for each in pools if each["id"].lower() not in move.leave]) < len(pools):
            configuration["properties"][_POOLS], changed = kept, True
    if nics and (repair or "ipConfigurations" not in says or not has_failed(held)):  # upstream too skips a failed NIC
        for pool_id, family in move.join.items():
            changed |= _join(primary_first(nics)[0], pool_id, family)
    return body if changed else None


def _join(nic: Resource, pool_id: str, family: str) -> bool:
    for configuration in primary_first(children(nic, "ipConfigurations")):
        if properties(configuration).get("privateIPAddressVersion", "IPv4") == family:
            pools = children(configuration, _POOLS)
            # Azure lets an address be behind one public and one internal load balancer.
            if any(
                same_id(each["id"], pool_id) or _balancer_stem(each["id"]) != _balancer_stem(pool_id) for each in pools
            ):
                return False
            configuration["properties"][_POOLS] = [*pools, {"id": pool_id}]
            return True
    return False


def _balancer_stem(pool_id: str) -> str:
    return pool_id.lower().split("/")[-3].removesuffix("-internal")
