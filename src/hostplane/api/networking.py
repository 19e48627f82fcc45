"""A cluster's address ranges."""

import ipaddress
import itertools
from typing import Annotated

import msgspec

from hostplane.api.model import Model, rule, rules
from hostplane.errors import InputError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

Ranges = Annotated[
    tuple[Annotated[str, msgspec.Meta(max_length=43)], ...],
    msgspec.Meta(min_length=1, max_length=2),
    rules(rule("self.all(c, isCIDR(c) && cidr(c) == cidr(c).masked())", "must be CIDRs such as 10.244.0.0/16")),
]

_NODE_PREFIX = {4: 24, 6: 64}  # kube-controller-manager's defaults
_MAX_NODE_BITS = 16  # it refuses a range that holds more than 2**16 nodes' ranges
_SERVICE_BITS = range(4, 21)  # room for the DNS address, up to what every supported API server allocates


class Networking(Model, frozen=True):
    pod_cidrs: Ranges = msgspec.field(name="podCIDRs", default=("10.244.0.0/16",))
    """Where pods get their addresses: one range, or an IPv4 and an IPv6 one."""
    service_cidrs: Ranges = msgspec.field(name="serviceCIDRs", default=("10.96.0.0/16",))
    """Where Services get their addresses, with the same families as podCIDRs and in the same order."""

    @property
    def api_address(self) -> str:
        return str(ipaddress.ip_network(self.service_cidrs[0])[1])

    @property
    def dns_address(self) -> str:
        return str(ipaddress.ip_network(self.service_cidrs[0])[10])

    def node_mask_sizes(self) -> dict[int, int]:
        """The prefix length of one node's range by family: upstream's, unless the pods' range rules it out."""
        sizes: dict[int, int] = {}
        for pods in map(ipaddress.ip_network, self.pod_cidrs):
            usual = _NODE_PREFIX[pods.version]
            roomy = usual if usual > pods.prefixlen else min(pods.prefixlen + 2, pods.max_prefixlen - 2)
            sizes[pods.version] = min(roomy, pods.prefixlen + _MAX_NODE_BITS)
        return sizes

    def check(self) -> None:
        pods, services = _parse("podCIDRs", self.pod_cidrs), _parse("serviceCIDRs", self.service_cidrs)
        if [each.version for each in pods] != [each.version for each in services]:
            raise InputError("spec.networking: podCIDRs and serviceCIDRs need the same IP families in the same order")
        for pod_range, service_range in itertools.product(pods, services):
            if pod_range.overlaps(service_range):
                raise InputError(f"spec.networking: podCIDRs {pod_range} overlaps serviceCIDRs {service_range}")
        for each in services:
            if each.max_prefixlen - each.prefixlen not in _SERVICE_BITS:
                sizes = f"/{each.max_prefixlen - _SERVICE_BITS[-1]} and /{each.max_prefixlen - _SERVICE_BITS[0]}"
                raise InputError(f"spec.networking.serviceCIDRs: {each} must have a size between {sizes}")


NETWORKING_RULES = rules(
    rule("self == oldSelf", "cannot change once the cluster exists"),
    rule(
        "self.podCIDRs.all(p, self.serviceCIDRs.all(s, !isCIDR(p) || !isCIDR(s)"
        " || !(cidr(p).containsCIDR(s) || cidr(s).containsCIDR(p))))",
        "podCIDRs overlaps serviceCIDRs",
    ),
)


def _parse(field: str, ranges: tuple[str, ...]) -> list[Network]:
    networks = []
    for text in ranges:
        try:
            network = ipaddress.ip_network(text)
        except ValueError as error:
            raise InputError(f"spec.networking.{field}: {error}") from None
        if not text.partition("/")[2].isdigit() or network.max_prefixlen - network.prefixlen < 4:
            raise InputError(f"spec.networking.{field}: {text} is not a CIDR of at least 16 addresses")
        networks.append(network)
    if len({each.version for each in networks}) < len(networks):
        raise InputError(f"spec.networking.{field}: two ranges must be one IPv4 and one IPv6")
    return networks
