"""One load balancer as the Services call for it, merged with what others own in it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from hostplane.azure.client import Resource
from hostplane.cloud import resources
from hostplane.cloud.resources import by_name, children, last_name, properties, reference, with_properties
from hostplane.cloud.services import frontends, probes, rules
from hostplane.cloud.services.frontends import Frontends, Seat
from hostplane.cloud.services.request import Port, owner_of
from hostplane.cloud.services.rules import Claim
from hostplane.cloud.services.world import FAMILIES, Azure, Cluster

RULES, POOLS = "loadBalancingRules", "backendAddressPools"
_ADDRESSES = "loadBalancerBackendAddresses"


@dataclass
class Layout:
    wanted: Resource | None = None  # None if there is to be no load balancer
    ports: list[tuple[Seat, list[Port]]] = field(default_factory=list)  # those that may be opened now
    refused: dict[str, str] = field(default_factory=dict)
    opens: bool = False  # whether a rule, frontend or pool is new or changed
    closes: bool = False  # whether a rule or frontend goes or is changed
    orphans: set[str] = field(default_factory=set)  # prefixes of Services that no longer exist, whose parts go
    in_use: bool = False  # by a Service


def lay_out(
    cluster: Cluster, azure: Azure, front: Frontends, seats: list[Seat], held_back: Collection[str], *, internal: bool
) -> Layout:
    held = azure.balancers[internal]
    pools = {cluster.pool_name(family).lower() for family in FAMILIES}

    def is_replaceable(rule: Resource) -> bool:
        owner = owner_of(rule["name"])
        ours = owner in cluster.tenants or (owner and last_name(reference(rule, "backendAddressPool")) in pools)
        return bool(ours) and owner not in held_back

    before = by_name(children(held, RULES))
    kept = {name: rule for name, rule in before.items() if not is_replaceable(rule)}
    movable = {owner_of(name) for name in before.keys() - kept.keys()}
    staying = _staying_frontends(cluster, azure, held, front, kept, held_back)
    staying |= {seat.key for seat in seats if not seat.is_new}
    front.settle(seats, staying)
    layout = _share_ports(held, seats, movable)
    wanted_rules, wanted_probes = _rules_and_probes(cluster, held, layout, kept)
    all_frontends = {name: each for name, each in front.held.items() if name in staying}
    all_frontends |= {seat.key: seat.frontend for seat in seats}
    layout.opens = _has_more(wanted_rules, before) or _has_more(all_frontends, front.held)
    layout.closes = _has_more(before, wanted_rules) or _has_more(front.held, all_frontends)
    layout.orphans = {*movable, *map(owner_of, front.held.keys() - staying)} - cluster.tenants.keys()
    layout.in_use = bool(seats) or any(owner_of(name) in held_back for name in (*kept, *all_frontends))
    # One with a preconfigured pool was made by someone else, and so was one that we find empty.
    if not all_frontends and (cluster.fills_pools(internal) or not front.held):
        layout.wanted = None if front.held else held
        return layout
    parts = {frontends.KIND: all_frontends, RULES: wanted_rules, "probes": wanted_probes}
    if layout.in_use:
        parts[POOLS] = _pools(cluster, held, {seat.address.family for seat in seats}, internal=internal)
        layout.opens |= _has_more(parts[POOLS], by_name(children(held, POOLS)))
    new = {"name": cluster.balancer_id(internal).name, "location": cluster.config.location, "sku": {"name": "Standard"}}
    changed = {kind: list(part.values()) for kind, part in parts.items() if part != by_name(children(held, kind))}
    layout.wanted = with_properties(held or new, changed)
    if seats:
        layout.wanted = resources.tagged(layout.wanted, cluster.config)
    return layout


def _has_more(these: dict[str, Resource], those: dict[str, Resource]) -> bool:
    return any(those.get(name) != each for name, each in these.items())


def _staying_frontends(
    cluster: Cluster,
    azure: Azure,
    held: Resource | None,
    front: Frontends,
    kept: dict[str, Resource],
    held_back: Collection[str],
) -> set[str]:
    """Those of other people, of Services that are held back, and those that rules of either refer to."""
    others = [rule for kind in frontends.RULE_KINDS if kind != RULES for rule in children(held, kind)]
    names = {name for rule in (*kept.values(), *others) for name in frontends.used_by(rule)}
    addresses = {ip for prefix in held_back for ip in cluster.tenants[prefix].ingress}
    for name, frontend in front.held.items():
        if not owner_of(name) or owner_of(name) in held_back or address_of(azure, frontend) in addresses:
            names.add(name)
    return names & front.held.keys()


def address_of(azure: Azure, frontend: Resource | None) -> str:
    public = properties(azure.public_ips.get(reference(frontend, "publicIPAddress"))).get("ipAddress")
    return str(public or properties(frontend).get("privateIPAddress", ""))


def _share_ports(held: Resource | None, seats: list[Seat], movable: set[str]) -> Layout:
    """Whoever has a port and still wants it keeps it; otherwise the oldest Service gets it.

    A port that changes hands is first closed, so that neither Service is ever reached from the other's sources.
    """
    layout = Layout()
    existing, asked, granted = (defaultdict[str, list[Claim]](list) for _ in range(3))
    for each in rules.held_claims(held):
        existing[each.frontend].append(each)
    for seat in seats:
        asked[seat.key] += (rules.claim(seat, port) for port in seat.request.ports)
    for seat in seats:
        ready = []
        for port in seat.request.ports:
            mine = rules.claim(seat, port)
            holders = [each for each in existing[seat.key] if each.owner != mine.owner and each.overlaps(mine)]
            owners = {each.owner for each in holders}
            rivals = [each for each in asked[seat.key] if each.owner in owners] + granted[seat.key]
            rivals = [each for each in rivals if each.owner != mine.owner and each.overlaps(mine)]
            if rivals := rivals + [each for each in holders if each.owner not in movable]:
                problem = f"{port.protocol} port {port.number} of this address is taken by {rivals[0].holder}"
                layout.refused[mine.owner] = problem
            elif not holders:
                ready.append(port)
        if seat.request.prefix not in layout.refused:
            granted[seat.key] += (rules.claim(seat, port) for port in seat.request.ports)
            layout.ports.append((seat, ready))
    return layout


def _rules_and_probes(
    cluster: Cluster, held: Resource | None, layout: Layout, kept: dict[str, Resource]
) -> tuple[dict[str, Resource], dict[str, Resource]]:
    held_rules, held_probes = by_name(children(held, RULES)), by_name(children(held, "probes"))
    needed = {last_name(reference(rule, "probe")) for rule in kept.values()}
    wanted_rules = dict(kept)
    wanted_probes = {
        name: probe
        for name, probe in held_probes.items()
        if name in needed or not (owner_of(name) or name == probes.SHARED_NAME)
    }
    for seat, ports in layout.ports:
        if seat.request.sources.deny_others and not seat.ip:
            continue  # its rules wait until the security group can name the address
        new_rules, new_probes = rules.build(cluster, seat, ports)
        for new, before, wanted in ((new_rules, held_rules, wanted_rules), (new_probes, held_probes, wanted_probes)):
            for name, says in new.items():
                wanted[name.lower()] = _updated(before.get(name.lower()), name, says)
    return wanted_rules, wanted_probes


def _updated(held: Resource | None, name: str, says: Resource) -> Resource:
    if held:
        return with_properties(held, says)
    return {"name": name, "properties": {key: value for key, value in says.items() if value is not None}}


def _pools(cluster: Cluster, held: Resource | None, families: set[str], *, internal: bool) -> dict[str, Resource]:
    pools = by_name(children(held, POOLS))
    for family in FAMILIES:
        name = cluster.pool_name(family)
        if family in families:
            pools.setdefault(name.lower(), {"name": name, "properties": {}})
        if name.lower() in pools and cluster.fills_pools(internal):
            pools[name.lower()] = _filled(cluster, pools[name.lower()], family)
    return pools


def _filled(cluster: Cluster, pool: Resource, family: str) -> Resource:
    """With the Nodes' addresses, or with none if NICs are to join it. Azure lists a pool's NICs here too."""
    entries = (each for each in children(pool, _ADDRESSES) if not reference(each, "networkInterfaceIPConfiguration"))
    held = {ip: each for each in entries if (ip := properties(each).get("ipAddress"))}
    nodes = cluster.node_ips[family] if cluster.config.node_ip_pools else {}
    if held.keys() == nodes.keys():
        return pool
    wanted = [held.get(ip) or {"name": name, "properties": {"ipAddress": ip}} for ip, name in nodes.items()]
    network = {"id": str(cluster.config.vnet_id)} if cluster.config.node_ip_pools else None
    return with_properties(pool, {_ADDRESSES: wanted, "virtualNetwork": network})
