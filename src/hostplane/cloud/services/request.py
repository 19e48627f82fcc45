"""What one Service asks of Azure, checked and in plain terms."""

import re
from dataclasses import dataclass

from hostplane.azure import resource_types
from hostplane.azure.config import CloudConfig
from hostplane.azure.ids import ResourceId
from hostplane.cloud import resources
from hostplane.cloud.nodes.facts import family as family_of
from hostplane.cloud.services import probes, sources
from hostplane.cloud.services.annotations import PREFIX, Annotations, address
from hostplane.cloud.services.probes import Probe
from hostplane.cloud.services.sources import Sources
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig

_OWNER = re.compile(r"a[0-9a-f]{31}")
_HA_PORTS = "azure-load-balancer-enable-high-availability-ports"


def prefix_of(service: Object) -> str:
    """What the names of a Service's frontends, rules and probes begin with. It stands for the Service throughout."""
    return str("a" + service["metadata"]["uid"].replace("-", ""))[:32]


def owner_of(name: str) -> str:
    """The prefix in the name of a frontend, rule or probe, or an empty string if no Service made it."""
    return name[:32].lower() if _OWNER.fullmatch(name[:32].lower()) else ""


@dataclass(frozen=True)
class Port:
    protocol: str  # TCP, UDP or SCTP
    number: int
    node_port: int
    balanced: bool
    probe: Probe | None


@dataclass(frozen=True)
class Address:
    """How the address of one family is chosen."""

    family: str
    suffix: str  # of the names that go with it
    pinned: str
    ip_name: str
    ip_prefix: str


@dataclass(frozen=True)
class Request:
    prefix: str
    name: str  # namespace/name
    internal: bool
    subnet: str  # only if an annotation names one
    addresses: tuple[Address, ...]
    ports: tuple[Port, ...]
    all_ports: bool
    floating: bool
    sticky: bool
    idle_minutes: int
    tcp_reset: bool
    sources: Sources
    additional_ips: tuple[str, ...]
    ip_group: str
    dns_label: str | None
    tags: dict[str, str]
    ip_tags: dict[str, str] | None

    @classmethod
    def of(cls, service: Object, config: CloudConfig) -> "Request":
        notes, spec = Annotations(service), service["spec"]
        notes.refuse_unsupported()
        internal = notes.is_true("azure-load-balancer-internal")
        all_ports = internal and notes.is_true(_HA_PORTS)
        ip_tags = notes.get("azure-pip-ip-tags")
        request = cls(
            prefix=prefix_of(service),
            name=str(Key.of(service)),
            internal=internal,
            subnet=notes.name("azure-load-balancer-internal-subnet") if internal else "",
            addresses=_addresses(notes, spec),
            ports=tuple(_port(notes, spec, port, config, all_ports=all_ports) for port in spec.get("ports") or []),
            all_ports=all_ports,
            floating=not notes.is_true("azure-disable-load-balancer-floating-ip"),
            sticky=spec.get("sessionAffinity") == "ClientIP",
            idle_minutes=notes.number("azure-load-balancer-tcp-idle-timeout", default=4, least=4, most=100),
            tcp_reset=not notes.is_true("azure-load-balancer-disable-tcp-reset"),
            sources=sources.read(notes, spec, internal=internal),
            additional_ips=notes.addresses("azure-additional-public-ips"),
            ip_group=notes.name("azure-load-balancer-resource-group") or config.resource_group,
            dns_label=notes.get("azure-dns-label-name"),
            tags=dict(resources.pairs(notes.text("azure-pip-tags"))),
            ip_tags=None if ip_tags is None else dict(resources.pairs(ip_tags)),
        )
        request._check_ports()
        return request

    def is_floating(self, family: str) -> bool:
        """Whether packets reach a Node still addressed to the frontend. Azure cannot do that for internal IPv6."""
        return self.floating and not (self.internal and family == "IPv6")

    def _check_ports(self) -> None:
        for port in self.ports:
            if port.balanced and port.protocol == "SCTP" and not self.internal:
                raise InputError("SCTP needs an internal load balancer")
            translated = not all(self.is_floating(each.family) for each in self.addresses) and not self.all_ports
            if port.balanced and ((translated and not port.node_port) or (port.probe and not port.probe.port)):
                raise InputError(f"port {port.number} needs a nodePort, but allocateLoadBalancerNodePorts is false")


def _port(notes: Annotations, spec: Object, port: Object, config: CloudConfig, *, all_ports: bool) -> Port:
    balanced = all_ports or not notes.is_true(f"port_{port['port']}_no_lb_rule")
    probed = all_ports or (balanced and not notes.is_true(f"port_{port['port']}_no_probe_rule"))
    probe = probes.read(notes, spec, port, config, all_ports=all_ports) if probed else None
    return Port(port.get("protocol", "TCP"), port["port"], port.get("nodePort", 0), balanced, probe)


def _addresses(notes: Annotations, spec: Object) -> tuple[Address, ...]:
    families = sorted(dig(spec, "ipFamilies", default=["IPv4"]))
    dual = len(families) == 2
    legacy = address(spec["loadBalancerIP"], "spec.loadBalancerIP") if spec.get("loadBalancerIP") else ""
    if legacy and family_of(legacy) not in families:
        raise InputError(f"spec.loadBalancerIP {legacy} is not of the Service's IP family")

    def of(family: str) -> Address:
        def annotation(name: str) -> str:
            return f"{name}-ipv6" if family == "IPv6" and (dual or notes.text(f"{name}-ipv6")) else name

        key = f"azure-load-balancer-{family.lower()}"
        pinned = address(notes.text(key), PREFIX + key) if notes.text(key) else ""
        if pinned and family_of(pinned) != family:
            raise InputError(f"{PREFIX}{key}: {pinned} is not an {family} address")
        if ip_prefix := notes.text(annotation("azure-pip-prefix-id")):
            try:
                ResourceId.parse(ip_prefix, resource_types.PUBLIC_IP_PREFIX)
            except InputError as error:
                raise InputError(f"{PREFIX}{annotation('azure-pip-prefix-id')}: {error}") from None
        return Address(
            family,
            suffix="-IPv6" if dual and family == "IPv6" else "",
            pinned=pinned or (legacy if family_of(legacy) == family else ""),
            ip_name=notes.name(annotation("azure-pip-name")),
            ip_prefix=ip_prefix,
        )

    return tuple(map(of, families))
