"""The route table that the Nodes call for, merged with the routes of others."""

import ipaddress
import re
from collections.abc import Collection, Mapping, Sequence

from hostplane.azure.client import Resource
from hostplane.cloud.nodes.ranges import Network
from hostplane.cloud.resources import by_name, children, properties, with_properties

Hops = Mapping[str, str]
"""One Node's next hop for each of its pod ranges."""

_SEPARATOR = "____"
_HOP_TYPE = "VirtualAppliance"


def route_name(node: str, pod_range: str) -> str:
    return node + _SEPARATOR + re.sub(r"[.:/]", "", pod_range)


def merge(table: Resource, wanted: Mapping[str, Hops], held: Collection[str], cluster: Sequence[Network]) -> Resource:
    """Routes of the Nodes in `held` stay as they are, and so does a range that someone else has routed."""
    ranges = {pod_range for hops in wanted.values() for pod_range in hops}
    existing = children(table, "routes")
    routes = by_name(route for route in existing if not _is_replaceable(route, wanted, ranges, held, cluster))
    taken, before = {_prefix(route) for route in routes.values()}, by_name(existing)
    for node, hops in wanted.items():
        for pod_range, hop in hops.items():
            if pod_range not in taken:
                taken.add(pod_range)
                name = route_name(node, pod_range)
                says = {"addressPrefix": pod_range, "nextHopType": _HOP_TYPE, "nextHopIpAddress": hop}
                routes[name.lower()] = with_properties(before.get(name.lower(), {"name": name}), says)
    return table if routes == before else with_properties(table, {"routes": list(routes.values())})


def routed(table: Resource) -> set[tuple[str, str]]:
    """Each range with its next hop."""
    return {(_prefix(route), properties(route).get("nextHopIpAddress", "")) for route in children(table, "routes")}


def _is_replaceable(
    route: Resource, wanted: Collection[str], ranges: Collection[str], held: Collection[str], cluster: Sequence[Network]
) -> bool:
    name, prefix = route["name"].lower(), _prefix(route)
    node = name.partition(_SEPARATOR)[0]
    if node in held:
        return False
    if prefix in ranges and properties(route).get("nextHopType") == _HOP_TYPE:
        return True  # whatever its name, it leads a Node's exact range to a machine
    # Older releases named a route after its Node alone.
    return (name == route_name(node, prefix).lower() or name in wanted) and _is_within(prefix, cluster)


def _prefix(route: Resource) -> str:
    return str(properties(route).get("addressPrefix", ""))


def _is_within(prefix: str, cluster: Sequence[Network]) -> bool:
    try:
        network = ipaddress.ip_network(prefix, strict=False)
    except ValueError:  # a service tag
        return False
    return any(network.network_address in whole and network.prefixlen >= whole.prefixlen for whole in cluster)
