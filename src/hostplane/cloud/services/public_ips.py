"""Which public IP a Service uses, what that IP should say, and which IPs nobody needs any more."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from hostplane.azure import resource_types
from hostplane.azure.client import Resource
from hostplane.azure.ids import ResourceId, same_id
from hostplane.cloud import flags, resources
from hostplane.cloud.resources import properties, reference, with_properties
from hostplane.cloud.services.request import Address, Request, owner_of
from hostplane.cloud.services.world import Azure, Cluster
from hostplane.errors import InputError
from hostplane.kube.objects import dig

_SERVICES, _CLUSTER, _DNS = "k8s-azure-service", "k8s-azure-cluster-name", "k8s-azure-dns-label-service"
_OLD_KEYS = {_SERVICES: "service", _CLUSTER: "kubernetes-cluster-name", _DNS: "kubernetes-dns-label-service"}


@dataclass
class Use:
    """One public IP and the Services that ask for it."""

    id: ResourceId
    held: Resource | None
    address: Address
    users: list[Request] = field(default_factory=list)


class PublicIps:
    def __init__(self, cluster: Cluster, azure: Azure) -> None:
        self._cluster, self._held = cluster, azure.public_ips
        self._balanced = azure.balanced_ips
        self._by_address = {properties(ip).get("ipAddress"): ip for ip in self._held.values()}
        self._tenants = {tenant.name.lower(): tenant for tenant in cluster.tenants.values()}

    def choose(self, request: Request, address: Address) -> Use:
        name = address.ip_name or self._pinned_name(request, address) or self._own_name(request, address)
        id = self._cluster.config.network_id(request.ip_group, resource_types.PUBLIC_IP, name)
        held = self._held.get(id.key)
        if address.ip_name and not held:
            raise InputError(f"the public IP {name} does not exist in the resource group {request.ip_group}")
        if holder := self._other_holder(held):
            raise InputError(f"the public IP {name} is in use by {holder}")
        state = properties(held).get("provisioningState", "Succeeded")
        usable = state == "Succeeded" or id.key in self._balanced or (state == "Failed" and self._is_ours(held or {}))
        if not usable:
            raise InputError(f"the public IP {name} is in the state {state}")
        if held and not self._is_ours(held) and dig(held, "sku", "name", default="Basic").lower() != "standard":
            raise InputError(f"the public IP {name} is not of the Standard SKU")
        return Use(id, held, address)

    def must_replace(self, use: Use, request: Request) -> bool:
        """Whether the IP differs in a way that Azure cannot change. Only a Service's own IP is ever replaced."""
        if not use.held:
            return False
        ours = self._is_ours(use.held)
        held_tags = {tag.get("ipTagType"): tag.get("tag") for tag in resources.children(use.held, "ipTags")}
        same_family = properties(use.held).get("publicIPAddressVersion", "IPv4") == use.address.family
        if same_family and (not ours or request.ip_tags in (None, held_tags)):
            return False
        chosen = use.address.ip_name or use.address.pinned
        if not ours or chosen or [name.lower() for name in _services(use.held)] != [request.name.lower()]:
            raise InputError(f"the public IP {use.id.name} has another IP family or other IP tags than were asked for")
        return True

    def check_dns(self, use: Use, request: Request) -> None:
        """Of the Services that share an IP, one at most sets its DNS label."""
        if request.dns_label is None:
            return
        owner = self._tenants.get(_tag(use.held, _DNS).lower())
        if owner and owner.request and owner.request.dns_label is not None and self._wants(owner.request, use):
            rivals = [owner.request]
        else:
            rivals = [user for user in use.users if user.dns_label is not None]
        if rivals and rivals[0].name != request.name:
            raise InputError(f"{rivals[0].name} already sets the DNS label of the public IP {use.id.name}")

    def changes(self, uses: dict[str, Use], held_back: Collection[str]) -> Iterator[tuple[Use, Resource | None]]:
        """Each IP that is not as it should be, with its new content, or None to release it."""
        staying = {self._cluster.tenants[prefix].name.lower() for prefix in held_back}
        idle = {key: ip for key, ip in self._held.items() if key not in uses and self._is_ours(ip)}
        nobody = Address("", "", "", "", "")
        for use in (*uses.values(), *(Use(ResourceId.parse(ip["id"]), ip, nobody) for ip in idle.values())):
            wanted = self._wanted(use, staying)
            if wanted != use.held or (use.users and resources.has_failed(use.held) and self._is_ours(use.held or {})):
                yield use, wanted

    def concerns(self, use: Use) -> set[str]:
        """The names, in lower case, of the Services whose work is not done until this IP has changed."""
        return {name.lower() for name in _services(use.held)} | {user.name.lower() for user in use.users}

    def _wanted(self, use: Use, staying: set[str]) -> Resource | None:
        ip = use.held or self._new(use)
        labeller = next((user for user in use.users if user.dns_label is not None), None)
        if use.held and not self._is_ours(use.held):
            return _labelled(ip, labeller.dns_label) if labeller else ip
        listed, users = _services(ip), {user.name.lower(): user for user in use.users}
        names = [name for name in listed if name.lower() in users or name.lower() in staying]
        names += [user.name for user in use.users if user.name.lower() not in map(str.lower, names)]
        if not names:
            return None
        if not users and names == listed:
            return ip
        dns_owner = _tag(ip, _DNS)
        if dns_owner.lower() not in staying and (labeller or dns_owner):
            ip = _labelled(ip, labeller.dns_label if labeller else None)
            dns_owner = labeller.name if labeller and labeller.dns_label else ""
        own: dict[str, str | None] = {}
        if staying.isdisjoint(map(str.lower, names)):
            former = (self._tenants[name.lower()] for name in listed if name.lower() in self._tenants)
            own = dict.fromkeys(key for tenant in former for key in tenant.tag_keys)
        own |= {key: value for user in use.users for key, value in user.tags.items()}
        own |= {_SERVICES: ",".join(names), _CLUSTER: self._cluster.name, _DNS: dns_owner or None}
        if not dns_owner:
            own[_OLD_KEYS[_DNS]] = None
        return resources.tagged(ip, self._cluster.config, own)

    def _new(self, use: Use) -> Resource:
        ip_tags = [{"ipTagType": kind, "tag": tag} for kind, tag in (use.users[0].ip_tags or {}).items()]
        says = {
            "publicIPAllocationMethod": "Static",
            "publicIPAddressVersion": use.address.family,
            "ipTags": ip_tags,
            "publicIPPrefix": {"id": use.address.ip_prefix} if use.address.ip_prefix else None,
        }
        zones = {"zones": self._cluster.zones} if self._cluster.zones else {}
        base = {"name": use.id.name, "location": self._cluster.config.location, "sku": {"name": "Standard"}}
        return with_properties(base | zones, says)

    def _is_ours(self, ip: Resource) -> bool:
        """An IP that lists no Service is its user's. Clusters often share a name, and a resource group for IPs, so
        one whose Services we do not know must also be on our load balancer, or have our name in our own group.
        """
        names, cluster = _services(ip), _tag(ip, _CLUSTER)
        if not names or (cluster and not same_id(cluster, self._cluster.name)) or self._other_holder(ip):
            return False
        if any(name.lower() in self._tenants for name in names):
            return True
        start = f"{self._cluster.name}-".lower()
        named = cluster and ip["name"].lower().startswith(start) and owner_of(ip["name"][len(start) :])
        id = ResourceId.parse(ip["id"])
        return bool(named) and (id.key in self._balanced or same_id(id.group, self._cluster.config.resource_group))

    def _other_holder(self, ip: Resource | None) -> str:
        holder = reference(ip, "ipConfiguration") or reference(ip, "natGateway")
        return "" if holder.startswith(self._cluster.balancer_id(internal=False).key + "/") else holder

    def _wants(self, request: Request, use: Use) -> bool:
        try:
            return not request.internal and any(self.choose(request, each).id == use.id for each in request.addresses)
        except InputError:
            return True

    def _pinned_name(self, request: Request, address: Address) -> str:
        if not address.pinned or address.ip_prefix:
            return ""
        ip = self._by_address.get(address.pinned)
        if not ip or not same_id(ResourceId.parse(ip["id"]).group, request.ip_group):
            raise InputError(f"no public IP in the resource group {request.ip_group} has the address {address.pinned}")
        return str(ip["name"])

    def _own_name(self, request: Request, address: Address) -> str:
        parts = (self._cluster.name, request.prefix, address.ip_prefix.rpartition("/")[2])
        return "-".join(filter(None, parts))[:75] + address.suffix


def _tag(ip: Resource | None, key: str) -> str:
    tags = (ip or {}).get("tags") or {}
    return str(tags.get(key, tags.get(_OLD_KEYS[key])) or "")


def _services(ip: Resource | None) -> list[str]:
    return list(flags.listed(_tag(ip, _SERVICES)))


def _labelled(ip: Resource, label: str | None) -> Resource:
    settings = properties(ip).get("dnsSettings") or {}
    if same_id(settings.get("domainNameLabel", ""), label or ""):
        return ip
    kept = {key: value for key, value in settings.items() if key != "fqdn"}
    return with_properties(ip, {"dnsSettings": kept | {"domainNameLabel": label} if label else None})
