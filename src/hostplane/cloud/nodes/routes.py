"""The route controller: one write of the route table for any number of Nodes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hostplane.azure.client import Resource
from hostplane.azure.errors import ArmError
from hostplane.azure.ids import same_id
from hostplane.cloud import resources
from hostplane.cloud.connection import Cloud
from hostplane.cloud.controller import Context, Controller
from hostplane.cloud.nodes import facts, route_table
from hostplane.cloud.nodes.inventory import Machine
from hostplane.cloud.nodes.route_table import Hops
from hostplane.cloud.setbacks import Setbacks, is_rejection, sift
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, next_condition
from hostplane.kube.tasks import settle

_CONDITION = "NetworkUnavailable"


class Router(Controller):
    name = "route"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.watch(context.nodes, _interest)
        self._setbacks = Setbacks()
        self._marked: bool | None = None

    async def reconcile(self, cloud: Cloud) -> float:
        nodes = {facts.name(node): node for node in self.context.nodes.values() if facts.pod_ranges(node)}
        wanted, problems = await _hops(cloud, nodes)
        resting = {name for name, hops in wanted.items() if self._setbacks.holds(name, hops)}
        # A Node that we cannot vouch for keeps the routes that it has.
        others = {facts.name(node) for node in self.context.all_nodes.values() if facts.pod_ranges(node)}
        held = (others - wanted.keys()) | resting
        try:
            table, rejected = await self._apply(cloud, wanted, held)
        except HostplaneError as error:
            for node in nodes.values():
                if condition(node, _CONDITION).get("status") != "False":
                    self.events.warning(node, "FailedToCreateRoute", str(error))
            raise
        self._setbacks.keep(resting | rejected.keys())
        for name, rejection in rejected.items():
            self._setbacks.note(name, wanted[name])
            problems[name] = str(rejection)
        routed = route_table.routed(table)
        for name, hops in wanted.items():
            if name not in resting and not routed.issuperset(hops.items()):
                problems.setdefault(name, "another route in the table already has this Node's range")
        await settle(self._report(node, problems.get(name)) for name, node in nodes.items() if name not in resting)
        return self._setbacks.next_due(self.options.route_reconciliation_period)

    async def _apply(
        self, cloud: Cloud, wanted: dict[str, Hops], held: set[str]
    ) -> tuple[Resource, dict[str, ArmError]]:
        """The table as it ends up, and the Nodes whose routes Azure would not take."""
        table: Resource = {}

        async def attempt(left_out: set[str]) -> None:
            nonlocal table
            chosen = {name: hops for name, hops in wanted.items() if name not in left_out and name not in held}
            table = await self._write(cloud, chosen, held | left_out)

        rejected = {}
        try:
            async with self._marker(routed=bool(wanted or held)):
                await attempt(set())
        except ArmError as error:
            if not is_rejection(error):
                raise
            rejected = await sift([sorted(wanted.keys() - held)], attempt)
        return table, rejected

    @asynccontextmanager
    async def _marker(self, *, routed: bool) -> AsyncIterator[None]:
        """Around a write. It comes before the first route and goes after the last, for whoever deletes the cluster."""
        if not (name := self.options.route_marker):
            yield
            return
        marker, before = kinds.CONFIG_MAP.new(name, "kube-system"), self._marked
        self._marked = None  # an answer may be lost
        if routed and not before:
            await self.kube.apply(marker)
        try:
            yield
        except ArmError as error:
            about = kinds.CONFIG_MAP.new(name, "kube-system", metadata={"uid": ""})
            self.events.warning(about, "FailedToUpdateRoutes", str(error))
            raise
        if not routed and before is not False:
            await self.kube.delete(kinds.CONFIG_MAP, name, "kube-system")
        self._marked = routed

    async def _write(self, cloud: Cloud, wanted: dict[str, Hops], held: set[str]) -> Resource:
        config = cloud.config
        if not wanted and not config.route_table_name:
            return {}
        existing = await cloud.arm.find(config.route_table_id)
        before = existing or {"location": config.location, "properties": {}}
        table = route_table.merge(before, wanted, held, self.options.cluster_cidr)
        if (existing or table != before) and same_id(config.route_table_resource_group, config.resource_group):
            table = resources.tagged(table, config)
        if table == before and not resources.has_failed(existing):
            return table
        return await cloud.write_or_undo(config.route_table_id, existing, table)

    async def _report(self, node: Object, problem: str | None) -> None:
        held = condition(node, _CONDITION)
        if problem:
            self.events.warning(node, "FailedToCreateRoute", problem)
            if held:  # a route that worked is still there
                return
            new = next_condition(node, _CONDITION, True, "NoRouteCreated", "RouteController failed to create a route")
        elif held.get("status") != "False":
            new = next_condition(node, _CONDITION, False, "RouteCreated", "RouteController created a route")
        else:
            return
        patch = {"metadata": {"uid": facts.uid(node)}, "status": {"conditions": [new]}}
        self.context.nodes.remember(await self.kube.patch(kinds.NODE, Key.of(node), patch, "status", how="strategic"))


def _interest(node: Object) -> object:
    ranges = facts.pod_ranges(node)
    return (facts.uid(node), ranges, facts.internal_ips(node), facts.is_managed(node)) if ranges else None


async def _hops(cloud: Cloud, nodes: dict[str, Object]) -> tuple[dict[str, Hops], dict[str, str]]:
    """Next hops come from Azure, as a kubelet can write any address into its Node."""
    wanted: dict[str, Hops] = {}
    problems = {}
    for name, machine in (await cloud.inventory.find(list(filter(facts.is_managed, nodes.values())))).items():
        ranges = facts.pod_ranges(nodes[name])
        if not isinstance(machine, Machine):
            problems[name] = str(machine or "Azure has no VM for this Node")
            continue
        wanted[name] = {each: hop for each in ranges if (hop := machine.private_ips.get(facts.family(each)))}
        if lacking := [each for each in ranges if each not in wanted[name]]:
            problems[name] = f"the VM has no {facts.family(lacking[0])} address to route {lacking[0]} to"
    return wanted, problems
