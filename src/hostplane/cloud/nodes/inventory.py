"""Finding the VMs behind Nodes: by list when many are wanted, one by one when few are, and from a cache if possible."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from hostplane.azure import resource_types as types
from hostplane.azure.client import ArmClient, Query, Resource
from hostplane.azure.config import CloudConfig
from hostplane.azure.errors import ArmError
from hostplane.azure.ids import ResourceId
from hostplane.cloud.nodes import facts
from hostplane.cloud.resources import children, properties, reference
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig

WITH_VIEW = {"$expand": "instanceView"}
FEW = 3  # up to this many, single reads cost no more than a list
_RECENT = 10.0  # seconds for which a reading also stands for a Node that appears or changes after it
_LONGEST = 3600.0


@dataclass(frozen=True)
class Machine:
    id: ResourceId
    computer_name: str
    size: str
    region: str
    zone: str  # empty if it has no availability zone
    fault_domain: int | None  # lists of standalone VMs leave it out
    set_id: str  # its scale set or availability set, if any
    nic_id: str
    private_ips: dict[str, str]  # by family
    public_ip_id: str
    read_at: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, vm: Resource, nic: Resource | None) -> "Machine":
        id = ResourceId.parse(vm["id"])
        configurations = [properties(each) for each in primary_first(children(nic, "ipConfigurations"))]
        ips = [each["privateIPAddress"] for each in configurations if each.get("privateIPAddress")]
        member_of = reference(vm, "virtualMachineScaleSet") or reference(vm, "availabilitySet")
        return cls(
            id,
            computer_name=dig(vm, "properties", "osProfile", "computerName", default="").lower(),
            size=dig(vm, "sku", "name") or dig(vm, "properties", "hardwareProfile", "vmSize", default=""),
            region=vm.get("location", "").lower(),
            zone=next(iter(vm.get("zones") or []), ""),
            fault_domain=dig(vm, "properties", "instanceView", "platformFaultDomain"),
            set_id=id.parent.key if id.is_a(types.SCALE_SET_VM) else member_of,
            nic_id=(nic or {}).get("id", ""),
            private_ips={facts.family(ip): ip for ip in reversed(ips)},
            public_ip_id=dig(next(iter(configurations), None), "publicIPAddress", "id", default=""),
        )


Found = Machine | ArmError | None
"""None means that Azure answered, and has no such VM."""


def primary_first(parts: Iterable[Resource]) -> list[Resource]:
    return sorted(parts, key=lambda part: not properties(part).get("primary"))


class Inventory:
    def __init__(self, arm: ArmClient, config: CloudConfig) -> None:
        self._arm, self._config = arm, config
        self._machines: dict[str, Machine] = {}  # by id, and by "group/node name"
        self._changed: dict[str, tuple[object, float]] = {}
        self._reading = asyncio.Lock()  # so that controllers share one list

    async def find(self, nodes: Collection[Object], max_age: float = _LONGEST) -> dict[str, Found]:
        """By Node name. A failure to read one resource group or scale set concerns its own Nodes only."""
        async with self._reading:
            found: dict[str, Found] = {facts.name(node): self._cached(node, max_age) for node in nodes}
            sources = defaultdict(list)
            for node in nodes:
                if not found[facts.name(node)]:
                    sources[self._source(node)].append(node)
            if sources:
                self._forget_old()
            for part in await asyncio.gather(*(self._read(each) for each in sources.values())):
                found |= part
            return found

    def _cached(self, node: Object, max_age: float) -> Machine | None:
        now, name = time.monotonic(), facts.name(node)
        state = (facts.uid(node), facts.internal_ips(node))
        if name not in self._changed or self._changed[name][0] != state:
            self._changed[name] = (state, now)
        machine = self._machines.get(self._key(node))
        if not machine or not machine.private_ips:
            return None
        fresh = machine.read_at >= max(now - max_age, self._changed[name][1] - _RECENT)
        agrees = machine.read_at >= self._changed[name][1] or set(state[1]) <= set(machine.private_ips.values())
        return machine if fresh and agrees else None

    def _forget_old(self) -> None:
        oldest = time.monotonic() - _LONGEST
        self._machines = {key: machine for key, machine in self._machines.items() if machine.read_at > oldest}
        self._changed = {name: change for name, change in self._changed.items() if change[1] > oldest}

    def _group(self, node: Object) -> str:
        return facts.resource_group(node, self._config.resource_group).lower()

    def _key(self, node: Object) -> str:
        id = facts.vm_id(node)
        return id.key if id else f"{self._group(node)}/{facts.name(node)}"

    def _source(self, node: Object) -> str:
        id = facts.vm_id(node)
        return id.key.rpartition("/")[0] if id else self._group(node)

    async def _read(self, nodes: list[Object]) -> dict[str, Found]:
        """Of Nodes that have one source."""
        try:
            ids = [id for node in nodes if (id := facts.vm_id(node))]
            machines = await (self._by_id(ids) if ids else self._by_name(self._group(nodes[0]), nodes))
        except ArmError as error:
            return {facts.name(node): error for node in nodes}
        read = {f"{each.id.group.lower()}/{each.computer_name}": each for each in machines}
        read |= {f"{each.id.group}/{each.id.name}".lower(): each for each in machines if each.id.is_a(types.VM)}
        read |= {each.id.key: each for each in machines}
        self._machines |= read
        return {facts.name(node): read.get(self._key(node)) for node in nodes}

    async def _by_id(self, ids: list[ResourceId]) -> list[Machine]:
        if len(ids) <= FEW:
            return [machine for machine in await asyncio.gather(*map(self._one, ids)) if machine]
        if ids[0].is_a(types.VM):
            return await self._standalone(ids[0].subscription, ids[0].group)
        return await self._instances(ids[0].parent)

    async def _by_name(self, group: str, nodes: list[Object]) -> list[Machine]:
        subscription, names = self._config.subscription_id, {facts.name(node) for node in nodes}
        machines: list[Machine] = []
        if self._config.vm_type == "vmss":
            for scale_set in await self._arm.list(subscription, group, types.SCALE_SET):
                if _may_hold(scale_set, names):
                    machines += await self._instances(ResourceId.parse(scale_set["id"]))
            names -= {machine.computer_name for machine in machines}
        if len(names) <= FEW and self._config.vm_type != "vmssflex":
            machines += await self._by_id([ResourceId.of(subscription, group, types.VM, name) for name in names])
            names -= {machine.id.name.lower() for machine in machines}
        # The VMs of a flexible scale set are not named as their hosts are.
        return machines + await self._standalone(subscription, group) if names else machines

    async def _one(self, id: ResourceId) -> Machine | None:
        if not (vm := await self._arm.find(id, WITH_VIEW)):
            return None
        return Machine.of(vm, await self._nic(vm, {}))

    async def _standalone(self, subscription: str, group: str) -> list[Machine]:
        vms, nics = await asyncio.gather(*(self._arm.list(subscription, group, kind) for kind in (types.VM, types.NIC)))
        return await self._joined(vms, nics)

    async def _instances(self, scale_set: ResourceId) -> list[Machine]:
        """Another provider answers for the NICs, and its not knowing a scale set says nothing of the VMs."""

        async def listed(kind: str, query: Query = None) -> list[Resource]:
            try:
                return await self._arm.list_children(scale_set, kind, query)
            except ArmError as error:
                if error.not_found:
                    return []
                raise

        vms, nics = await asyncio.gather(listed("virtualMachines", WITH_VIEW), listed("networkInterfaces"))
        return await self._joined(vms, nics)

    async def _joined(self, vms: list[Resource], nics: list[Resource]) -> list[Machine]:
        listed = {nic["id"].lower(): nic for nic in nics}
        return list(map(Machine.of, vms, await asyncio.gather(*(self._nic(vm, listed) for vm in vms))))

    async def _nic(self, vm: Resource, listed: dict[str, Resource]) -> Resource | None:
        for each in primary_first(dig(vm, "properties", "networkProfile", "networkInterfaces", default=[])):
            return listed.get(each["id"].lower()) or await self._arm.find(ResourceId.parse(each["id"]))
        return None


def _may_hold(scale_set: Resource, names: set[str]) -> bool:
    prefix = dig(scale_set, "properties", "virtualMachineProfile", "osProfile", "computerNamePrefix", default="")
    uniform = properties(scale_set).get("orchestrationMode") != "Flexible"
    return uniform and any(name.startswith(prefix.lower()) for name in names)
