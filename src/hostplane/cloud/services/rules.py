"""A Service's load-balancing rules and probes, and which ports of a frontend they take."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hostplane.azure.client import Resource
from hostplane.cloud.resources import children, properties
from hostplane.cloud.services import frontends, probes
from hostplane.cloud.services.frontends import Seat
from hostplane.cloud.services.request import Port, owner_of
from hostplane.cloud.services.world import Cluster

_PROTOCOLS = {"TCP": "Tcp", "UDP": "Udp", "SCTP": "All"}


class Claim(NamedTuple):
    """Ports of one frontend. The owner is a Service's prefix, or empty for someone else."""

    frontend: str
    protocol: str
    first: int
    last: int
    owner: str
    holder: str  # for messages

    def overlaps(self, other: "Claim") -> bool:
        protocols = {self.protocol, other.protocol} - {"All"}
        return len(protocols) < 2 and self.first <= other.last and other.first <= self.last


def claim(seat: Seat, port: Port) -> Claim:
    request = seat.request
    ports = ("All", 0, 65535) if request.all_ports else (_PROTOCOLS[port.protocol], port.number, port.number)
    return Claim(seat.key, *ports, request.prefix, request.name)


def held_claims(balancer: Resource | None) -> Iterator[Claim]:
    for kind in ("loadBalancingRules", "inboundNatRules", "inboundNatPools"):
        for rule in children(balancer, kind):
            says = properties(rule)
            first = says.get("frontendPortRangeStart") or says.get("frontendPort") or 0
            last = says.get("frontendPortRangeEnd") or first or 65535
            owner = owner_of(rule["name"]) if kind == "loadBalancingRules" else ""
            for frontend in frontends.used_by(rule):
                yield Claim(frontend, says.get("protocol", "All"), first, last, owner, f"the rule {rule['name']}")


def build(cluster: Cluster, seat: Seat, ports: Sequence[Port]) -> tuple[dict[str, Resource], dict[str, Resource]]:
    """The properties of rules and of probes, by name."""
    request, rules, checks = seat.request, {}, {}
    chosen = [(port, port.probe) for port in ports if port.balanced]
    if request.all_ports:
        chosen = [(port, next((probe for _, probe in chosen if probe), None)) for port in ports[:1]]
    for port, probe in chosen:
        name = _name(seat, port.protocol, port.number)
        rules[name] = _rule(cluster, seat, port)
        if probe:
            names = {"port": name, "service": _name(seat, "TCP", probe.port), "cluster": probes.SHARED_NAME}
            rules[name]["probe"] = {"id": cluster.child_id(request.internal, "probes", names[probe.scope])}
            checks[names[probe.scope]] = {
                "protocol": probe.protocol,
                "port": probe.port,
                "requestPath": probe.path,
                "intervalInSeconds": probe.interval,
                "probeThreshold": probe.threshold,
            }
    return rules, checks


def _rule(cluster: Cluster, seat: Seat, port: Port) -> Resource:
    request, family = seat.request, seat.address.family
    floating = request.is_floating(family)
    says = {
        "protocol": _PROTOCOLS[port.protocol],
        "frontendPort": port.number,
        "backendPort": port.number if floating else port.node_port,
        "enableFloatingIP": floating,
        "frontendIPConfiguration": {"id": cluster.child_id(request.internal, frontends.KIND, seat.frontend["name"])},
        "backendAddressPool": {
            "id": cluster.child_id(request.internal, "backendAddressPools", cluster.pool_name(family))
        },
        "probe": None,
        "loadDistribution": "SourceIP" if request.sticky else "Default",
        "idleTimeoutInMinutes": request.idle_minutes,
        "disableOutboundSnat": cluster.config.disable_outbound_snat,
    }
    if request.all_ports:  # upstream does not let the annotation turn floating off here
        says |= {"protocol": "All", "frontendPort": 0, "backendPort": 0, "enableFloatingIP": family == "IPv4"}
    if request.all_ports or port.protocol == "TCP":
        says["enableTcpReset"] = request.tcp_reset
    return says


def _name(seat: Seat, protocol: str, port: int) -> str:
    prefix, end = seat.request.prefix, f"{protocol}-{port}"
    subnet = seat.request.subnet[: 75 - len(prefix) - len(end) - 2]
    return "-".join(filter(None, (prefix, subnet, end))) + seat.address.suffix
