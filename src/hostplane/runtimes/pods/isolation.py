"""NetworkPolicies that keep a control plane from its neighbours and from the management cluster."""

import ipaddress

from hostplane.api.cluster import Spec
from hostplane.components.component import API_SERVER
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.runtimes.pods import exposure, names
from hostplane.runtimes.pods.settings import Settings

# Private networks, where management clusters live; link-local metadata services; and Azure's host agent.
_CLOSED = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "168.63.129.16/32")
_CLOSED_V6 = ("fc00::/7", "fe80::/10")
_NODE_LOCAL_DNS = "169.254.20.10/32"


def policies(spec: Spec, settings: Settings) -> list[Object]:
    own: Object = {"podSelector": {}}
    operator = _in_namespace(settings.namespace) | {"podSelector": {"matchLabels": names.OPERATOR_LABELS}}
    dns = {
        "to": [_in_namespace("kube-system"), {"ipBlock": {"cidr": _NODE_LOCAL_DNS}}],
        "ports": [{"port": 53, "protocol": protocol} for protocol in ("UDP", "TCP")],
    }
    isolated = {
        "podSelector": {},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [own, operator]}],
        "egress": [{"to": [own, *_outside(settings)]}, dns],
    }
    public = {
        "podSelector": {"matchLabels": {names.COMPONENT: API_SERVER}},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": [{"port": port, "protocol": "TCP"} for port in exposure.public_ports(spec).values()]}],
    }
    return [kinds.NETWORK_POLICY.new("isolation", spec=isolated), kinds.NETWORK_POLICY.new(API_SERVER, spec=public)]


def is_open(settings: Settings, address: str) -> bool:
    """Whether the operator may call it at a spec's word. It may reach no more than a control plane does."""
    ip = ipaddress.ip_address(address)
    ip = getattr(ip, "ipv4_mapped", None) or ip

    def within(*cidrs: str) -> bool:
        return any(ip in ipaddress.ip_network(cidr) for cidr in cidrs)

    public = ip.is_global and not ip.is_reserved and not within(*_CLOSED, *settings.blocked_cidrs)
    return public or within(*settings.reachable_cidrs)


def _outside(settings: Settings) -> list[Object]:
    closed = [ipaddress.ip_network(cidr) for cidr in (*_CLOSED, *_CLOSED_V6, *settings.blocked_cidrs)]
    internet = [
        {"cidr": everything, "except": [str(each) for each in closed if each.version == family]}
        for family, everything in ((4, "0.0.0.0/0"), (6, "::/0"))
        if ipaddress.ip_network(everything) not in closed  # an exception must be smaller than its block
    ]
    return [{"ipBlock": block} for block in (*internet, *({"cidr": cidr} for cidr in settings.reachable_cidrs))]


def _in_namespace(name: str) -> Object:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}
