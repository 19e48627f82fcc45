"""All that a plan is made from: what the cluster asks for, and what Azure was seen to hold."""

from dataclasses import dataclass, field

from hostplane.azure import resource_types
from hostplane.azure.client import Resource
from hostplane.azure.config import CloudConfig
from hostplane.azure.ids import ResourceId
from hostplane.cloud.services.request import Request

FAMILIES = ("IPv4", "IPv6")


@dataclass(frozen=True)
class Tenant:
    """A Service that has resources in Azure, or is to have some."""

    name: str  # namespace/name
    request: Request | None  # None if it is leaving, or if what it asks for cannot be read
    ingress: tuple[str, ...] = ()  # the addresses in its status
    ip_groups: frozenset[str] = frozenset()  # where it has asked for public IPs, now or before
    tag_keys: frozenset[str] = frozenset()  # which tags it has asked for on them


@dataclass(frozen=True)
class Cluster:
    name: str
    config: CloudConfig
    zones: list[str]
    tenants: dict[str, Tenant]  # by prefix, oldest first
    node_ips: dict[str, dict[str, str]]  # by family, the name of the Node at each address that takes traffic

    def balancer_id(self, internal: bool) -> ResourceId:
        name = (self.config.load_balancer_name or self.name) + ("-internal" if internal else "")
        return self.config.network_id(self.config.load_balancer_resource_group, resource_types.LOAD_BALANCER, name)

    def pool_name(self, family: str) -> str:
        return self.name + ("-IPv6" if family == "IPv6" else "")

    def child_id(self, internal: bool, kind: str, name: str) -> str:
        return f"{self.balancer_id(internal)}/{kind}/{name}"

    def fills_pools(self, internal: bool) -> bool:
        preconfigured = self.config.pre_configured_backend_pool_load_balancer_types
        return preconfigured not in ("all", "internal" if internal else "external")

    def subnet_name(self, request: Request) -> str:
        return request.subnet or self.config.subnet_name


@dataclass
class Azure:
    balancers: dict[bool, Resource | None] = field(default_factory=lambda: {False: None, True: None})  # by `internal`
    security_group: Resource | None = None
    public_ips: dict[str, Resource] = field(default_factory=dict)  # by id in lower case
    balanced_ips: set[str] = field(default_factory=set)  # those of them that our frontends have, or just had
    subnets: dict[str, Resource | None] = field(default_factory=dict)  # by name in lower case
