"""From all Services and what Azure holds, to what Azure should hold next. Nothing here does I/O.

A Service that is held back, for whatever reason, keeps exactly what it has.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from hostplane.azure.client import Resource
from hostplane.cloud import resources
from hostplane.cloud.resources import by_name, children, properties
from hostplane.cloud.services import balancer, frontends, security
from hostplane.cloud.services.balancer import Layout
from hostplane.cloud.services.frontends import Frontends, Seat
from hostplane.cloud.services.public_ips import PublicIps, Use
from hostplane.cloud.services.request import Request, owner_of
from hostplane.cloud.services.world import Azure, Cluster
from hostplane.errors import InputError


@dataclass(frozen=True)
class IpChange:
    use: Use
    wanted: Resource | None  # None releases it
    concerns: set[str]  # prefixes


@dataclass
class Plan:
    refused: dict[str, str]  # by prefix, with the reason
    ips: list[IpChange] = field(default_factory=list)
    layouts: dict[bool, Layout] = field(default_factory=dict)  # by `internal`
    security_group: Resource | None = None
    close_first: bool = False  # whether the security group must be written before the load balancers
    ingress: dict[str, list[str]] = field(default_factory=dict)  # the addresses of each Service that has all of its own


def make(cluster: Cluster, azure: Azure, held_back: Collection[str]) -> Plan:
    refused: dict[str, str] = {}
    while True:
        # What a refused Service keeps may stand in another's way, so each refusal means starting again.
        plan = _Planner(cluster, azure, {*held_back, *refused}).plan()
        if not plan.refused:
            plan.refused = refused
            return plan
        refused |= plan.refused


class _Planner:
    def __init__(self, cluster: Cluster, azure: Azure, held_back: set[str]) -> None:
        self._cluster, self._azure, self._held_back = cluster, azure, held_back
        self._ips = PublicIps(cluster, azure)
        self._fronts = {internal: Frontends(cluster, azure, internal) for internal in (False, True)}
        self._uses: dict[str, Use] = {}
        self._seats: list[Seat] = []

    def plan(self) -> Plan:
        cluster, plan = self._cluster, Plan({})
        for prefix, tenant in cluster.tenants.items():
            if tenant.request and prefix not in self._held_back:
                try:
                    self._seat(tenant.request)
                except InputError as error:
                    plan.refused[prefix] = str(error)
        if plan.refused:
            return plan
        for internal, front in self._fronts.items():
            seats = [seat for seat in self._seats if seat.request.internal == internal]
            layout = balancer.lay_out(cluster, self._azure, front, seats, self._held_back, internal=internal)
            plan.layouts[internal] = layout
            plan.refused |= layout.refused
        prefixes = {tenant.name.lower(): prefix for prefix, tenant in cluster.tenants.items()}
        for use, wanted in self._ips.changes(self._uses, self._held_back):
            plan.ips.append(IpChange(use, wanted, {prefixes[n] for n in self._ips.concerns(use) if n in prefixes}))
        self._secure(plan)
        for seat in self._seats:
            plan.ingress.setdefault(seat.request.prefix, []).append(seat.ip)
        return plan

    def _seat(self, request: Request) -> None:
        sources, seats = request.sources, []
        if not self._azure.security_group and (sources.tags or sources.deny_others or any(sources.ranges.values())):
            raise InputError(f"the security group {self._cluster.config.security_group_name!r} does not exist")
        for address in request.addresses:
            use = None if request.internal else self._ips.choose(request, address)
            if use:
                use = self._uses.get(use.id.key, use)
                if self._ips.must_replace(use, request):
                    continue  # with no user it is released, and a later plan makes it anew
                self._ips.check_dns(use, request)
            seats.append(self._fronts[request.internal].find(request, address, use))
        for seat in seats:
            if seat.use:
                seat.use.users.append(request)
                self._uses[seat.use.id.key] = seat.use
        self._seats += seats

    def _secure(self, plan: Plan) -> None:
        if not (group := self._azure.security_group):
            return
        held = security.held(group)
        grants = security.serving(held, set(self._doors_held_back()))
        for layout in plan.layouts.values():
            pools = by_name(children(layout.wanted, balancer.POOLS))
            for seat, ports in layout.ports:
                grants |= security.asked(self._cluster, seat, ports, pools)
        if any(layout.closes for layout in plan.layouts.values()):
            grants |= {(rule, target) for rule, target in held if not rule.allows}  # until those rules are gone
        plan.close_first = security.narrows(held, grants) and any(layout.opens for layout in plan.layouts.values())
        plan.security_group = security.merge(group, grants, security.in_order(seat.request for seat in self._seats))
        if self._seats:
            plan.security_group = resources.tagged(plan.security_group, self._cluster.config)

    def _doors_held_back(self) -> Iterator[tuple[str, str, int]]:
        """Where the rules of Services that are held back let traffic in."""
        for held in self._azure.balancers.values():
            fronts = by_name(children(held, frontends.KIND))
            for rule in children(held, balancer.RULES):
                if (owner := owner_of(rule["name"])) in self._held_back:
                    says = properties(rule)
                    own = [balancer.address_of(self._azure, fronts.get(name)) for name in frontends.used_by(rule)]
                    for address in (*own, *self._cluster.tenants[owner].ingress):
                        yield address, says["protocol"], says["frontendPort"]
                    if not says.get("enableFloatingIP"):
                        nodes = (ip for ips in self._cluster.node_ips.values() for ip in ips)
                        for address in (*nodes, *self._cluster.tenants[owner].ingress):
                            yield address, says["protocol"], says["backendPort"]
