"""Bringing Azure in line with all Services at once: plan, make the writes that are safe now, and plan again."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace

from hostplane.azure import resource_types
from hostplane.azure.client import Resource
from hostplane.azure.errors import ArmError, Unreachable
from hostplane.azure.ids import ResourceId
from hostplane.cloud.connection import Cloud
from hostplane.cloud.resources import by_name, children, has_failed, reference
from hostplane.cloud.services import balancer, frontends, plan
from hostplane.cloud.services.lock import ResourceLock
from hostplane.cloud.services.membership import Membership, Pools
from hostplane.cloud.services.plan import IpChange, Plan
from hostplane.cloud.services.request import owner_of
from hostplane.cloud.services.world import FAMILIES, Azure, Cluster, Tenant
from hostplane.cloud.setbacks import is_rejection, sift
from hostplane.errors import HostplaneError
from hostplane.kube.tasks import settle

_STEPS = 20  # a batch takes two or three, and each write that someone else gets ahead of takes one more
_IP_SECONDS = 30  # after which the batch goes on without a public IP, and a later one finds it done


class Batch:
    """The order of writes is what makes a crash harmless. An IP is tagged with its Service from its first moment,
    and is released only once no frontend and no security rule names it.
    """

    def __init__(self, cloud: Cloud, cluster: Cluster, lock: ResourceLock, held_back: Collection[str]) -> None:
        self._cloud, self._cluster, self._lock, self._held_back = cloud, cluster, lock, set(held_back)
        self._azure: Azure | None = None
        self._tried_ips: set[tuple[str, bool]] = set()
        self._repaired: set[str] = set()
        self._balanced_ips: set[str] = set()
        self._unread_groups: dict[str, ArmError] = {}
        self.config = cluster.config
        self.membership = Membership(cloud, lock)
        self.failed: dict[str, str] = {}
        """By prefix, what Azure would not do for a Service. `plan.refused` holds those that we would not ask it."""
        self.leftovers: list[ArmError] = []
        """Failures that concern no Service."""
        self.plan = Plan({})

    async def run(self, suspects: Collection[str]) -> None:
        """If Azure rejects the batch, the Services in `suspects` are the likeliest cause."""
        try:
            await self._converge(set())
        except ArmError as error:
            if not is_rejection(error):
                raise
            orphans = {each: Tenant(each, None) for layout in self.plan.layouts.values() for each in layout.orphans}
            self._cluster = replace(self._cluster, tenants=self._cluster.tenants | orphans)
            active = [prefix for prefix in self._cluster.tenants if prefix not in self._held_back]
            named = [prefix for prefix in active if prefix in error.message]
            rest = [prefix for prefix in active if prefix not in named]
            groups = [[each for each in rest if (each in suspects) == suspect] for suspect in (False, True)]
            rejected = await sift([*groups, named], self._converge)
            self.failed |= {prefix: str(rejection) for prefix, rejection in rejected.items()}
            await self._converge(set())

    def pools(self) -> Pools:
        """Those that NICs are to be in."""
        if self.config.node_ip_pools:
            return {}
        used = (internal for internal, layout in self.plan.layouts.items() if layout.in_use)
        return {id: pool for each in used if self._cluster.fills_pools(each) for id, pool in self._pools(each).items()}

    async def _converge(self, left_out: set[str]) -> None:
        for _ in range(_STEPS):
            azure = self._azure = self._azure or await self._observe()
            self.plan = plan.make(self._cluster, azure, self._held_back | left_out | self.failed.keys())
            try:
                if not await self._step(azure):
                    return
            except ArmError as error:
                self._azure = None
                if not error.stale:
                    raise
        raise HostplaneError("the load balancer or the security group keeps changing under us")

    async def _step(self, azure: Azure) -> bool:
        """False if there was nothing to do."""
        ips = [each for each in self.plan.ips if (each.use.id.key, each.wanted is None) not in self._tried_ips]
        # A Service's name stays on an IP for as long as its rules use it, so only additions come first.
        if early := [each for each in ips if each.wanted and each.use.users]:
            await self._change_ips(azure, early)
            return True
        if await self._write_shared(azure):
            return True
        attached = {reference(each, "publicIPAddress") for each in children(azure.balancers[False], frontends.KIND)}
        if late := [each for each in ips if each.wanted or each.use.id.key not in attached]:
            await self._change_ips(azure, late)
        return bool(late)

    async def _write_shared(self, azure: Azure) -> bool:
        layouts = self.plan.layouts
        group = self._is_due(azure.security_group, self.plan.security_group)
        balancers = [each for each, layout in layouts.items() if self._is_due(azure.balancers[each], layout.wanted)]
        if not group and not balancers:
            return False
        await self._lock.take()
        if group and self.plan.close_first:
            balancers = []
        writes = [self._write_balancer(azure, each, layouts[each].wanted) for each in balancers]
        await settle([*writes, *([self._write_group(azure)] if group else [])])
        return True

    def _is_due(self, held: Resource | None, wanted: Resource | None) -> bool:
        """Writing a failed resource again, unchanged, is how Azure is asked to repair it."""
        if held and has_failed(held) and self.plan.ingress and held["id"] not in self._repaired:
            self._repaired.add(held["id"])
            return True
        return held != wanted

    async def _write_group(self, azure: Azure) -> None:
        id, wanted = self.config.security_group_id, self.plan.security_group or {}
        azure.security_group = await self._cloud.write_or_undo(id, azure.security_group, wanted)

    async def _write_balancer(self, azure: Azure, internal: bool, wanted: Resource | None) -> None:
        id, held = self._cluster.balancer_id(internal), azure.balancers[internal]
        pools = self._pools(internal)
        to_addresses = self.config.node_ip_pools and self._cluster.fills_pools(internal)
        has_nics = any(children(pool, "backendIPConfigurations") for _, pool in pools.values())
        must_empty = (to_addresses and has_nics) or (not wanted and not to_addresses)
        if must_empty and await self.membership.empty(pools, nics=wanted is not None):
            azure.balancers[internal] = await self._cloud.arm.find(id)
            return
        if wanted:
            azure.balancers[internal] = await self._cloud.write_or_undo(id, held, wanted)
        elif held:
            await self._cloud.delete(id, held)
            azure.balancers[internal] = None
        if not internal and _public_ids(held) - _public_ids(wanted):
            await self._read_ips(
                azure, {ResourceId.parse(each).group for each in _public_ids(held)}
            )  # etags have moved

    def _pools(self, internal: bool) -> Pools:
        cluster = self._cluster
        held = by_name(children(self._azure.balancers[internal] if self._azure else None, balancer.POOLS))
        names = {family: name for family in FAMILIES if (name := cluster.pool_name(family)).lower() in held}
        return {
            cluster.child_id(internal, balancer.POOLS, name): (family, held[name.lower()])
            for family, name in names.items()
        }

    async def _change_ips(self, azure: Azure, changes: Sequence[IpChange]) -> None:
        await self._lock.take()
        await settle(self._change_ip(azure, change) for change in changes)

    async def _change_ip(self, azure: Azure, change: IpChange) -> None:
        id, held = change.use.id, change.use.held
        try:
            await self._write_ip(azure, id, held, change.wanted)
        except ArmError as error:
            if error.stale or (is_rejection(error) and len(change.use.users) > 1):  # then not all are to blame
                raise
            self._tried_ips.add((id.key, change.wanted is None))
            self.failed |= dict.fromkeys(change.concerns, str(error))
            if not change.concerns:
                self.leftovers.append(error)

    async def _write_ip(self, azure: Azure, id: ResourceId, held: Resource | None, wanted: Resource | None) -> None:
        try:
            async with asyncio.timeout(_IP_SECONDS):
                if wanted:
                    azure.public_ips[id.key] = await self._cloud.write_or_undo(id, held, wanted)
                elif held:
                    await self._cloud.delete(id, held)
                    del azure.public_ips[id.key]
        except TimeoutError:
            raise Unreachable(0, "OperationTimedOut", f"the public IP {id.name} is not ready yet") from None

    async def _observe(self) -> Azure:
        cluster, azure, arm = self._cluster, Azure(balanced_ips=self._balanced_ips), self._cloud.arm
        config = cluster.config
        requests = [tenant.request for tenant in cluster.tenants.values() if tenant.request]

        async def read_balancer(internal: bool) -> None:
            azure.balancers[internal] = await arm.find(cluster.balancer_id(internal))

        async def read_group() -> None:
            azure.security_group = await arm.find(config.security_group_id) if config.security_group_name else None

        async def read_subnet(name: str) -> None:
            try:
                azure.subnets[name] = await arm.find(config.vnet_id.child("subnets", name))
            except HostplaneError as error:
                users = (each for each in requests if each.internal and cluster.subnet_name(each).lower() == name)
                self.failed |= {each.prefix: str(error) for each in users}

        groups = {config.resource_group.lower()}.union(*(tenant.ip_groups for tenant in cluster.tenants.values()))
        subnets = {cluster.subnet_name(request).lower() for request in requests if request.internal}
        reads = [read_balancer(False), read_balancer(True), read_group(), self._read_ips(azure, groups)]
        await settle([*reads, *map(read_subnet, subnets)])
        azure.balanced_ips.update(_public_ids(azure.balancers[False]))
        await self._read_ips(azure, {ResourceId.parse(id).group for id in azure.balanced_ips} - groups)
        # Without its frontend and its finalizer, nothing would lead back to an IP that we cannot see now.
        for frontend in children(azure.balancers[False], frontends.KIND):
            owner, ip = owner_of(frontend["name"]), reference(frontend, "publicIPAddress")
            if ip and owner in cluster.tenants and (error := self._unread_groups.get(ResourceId.parse(ip).group)):
                self.failed[owner] = str(error)
        return azure

    async def _read_ips(self, azure: Azure, groups: set[str]) -> None:
        await settle(self._read_ip_group(azure, group) for group in groups)

    async def _read_ip_group(self, azure: Azure, group: str) -> None:
        """A resource group that a Service named, and that cannot be read, holds up that Service alone."""
        config = self.config
        subscription = config.network_resource_subscription_id or config.subscription_id
        try:
            listed = await self._cloud.arm.list(subscription, group, resource_types.PUBLIC_IP)
        except ArmError as error:
            if group == config.resource_group.lower() and not error.not_found:
                raise
            if not error.not_found:
                self._unread_groups[group] = error
            for prefix, tenant in self._cluster.tenants.items():
                asks_for_it = (
                    tenant.request and not tenant.request.internal and tenant.request.ip_group.lower() == group
                )
                if asks_for_it or (group in tenant.ip_groups and error.transient):
                    self.failed[prefix] = str(error)
            return
        others = {key: ip for key, ip in azure.public_ips.items() if f"/resourcegroups/{group}/" not in key}
        azure.public_ips = others | {ip["id"].lower(): ip for ip in listed}


def _public_ids(held: Resource | None) -> set[str]:
    """Of the public IPs behind frontends that Services made."""
    ours = (each for each in children(held, frontends.KIND) if owner_of(each["name"]))
    return set(filter(None, (reference(each, "publicIPAddress") for each in ours)))
