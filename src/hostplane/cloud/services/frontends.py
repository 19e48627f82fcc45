"""Which frontend of a load balancer carries each address of a Service."""

import ipaddress
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hostplane.azure.client import Resource
from hostplane.cloud.resources import by_name, children, last_name, properties, reference
from hostplane.cloud.services.public_ips import Use
from hostplane.cloud.services.request import Address, Request, owner_of
from hostplane.cloud.services.world import Azure, Cluster
from hostplane.errors import InputError

KIND = "frontendIPConfigurations"
RULE_KINDS = ("loadBalancingRules", "inboundNatRules", "inboundNatPools", "outboundRules")


@dataclass
class Seat:
    """A Service's place on a load balancer, for one IP family."""

    request: Request
    address: Address
    use: Use | None  # None on the internal load balancer
    frontend: Resource
    is_new: bool = False

    @property
    def key(self) -> str:
        return str(self.frontend["name"].lower())

    @property
    def ip(self) -> str:
        """Empty until Azure has picked one."""
        if self.use:
            return str(properties(self.use.held).get("ipAddress", ""))
        return str(properties(self.frontend).get("privateIPAddress", ""))


def used_by(rule: Resource) -> Iterator[str]:
    """The names of the frontends that a rule of any kind refers to."""
    yield from filter(None, [last_name(reference(rule, "frontendIPConfiguration"))])
    yield from (last_name(each["id"]) for each in children(rule, KIND))


class Frontends:
    """Of one load balancer. First every Service finds the frontend that it has; then new ones get the names left."""

    def __init__(self, cluster: Cluster, azure: Azure, internal: bool) -> None:
        self._cluster, self._azure = cluster, azure
        self.held = by_name(children(azure.balancers[internal], KIND))
        self._by_target = {_target(each): each for each in self.held.values()}

    def find(self, request: Request, address: Address, use: Use | None) -> Seat:
        name = _name(request, address)
        if use:
            fresh = {"name": name, "properties": {"publicIPAddress": {"id": str(use.id)}}}
            held = self._by_target.get(use.id.key)
        else:
            fresh = self._internal(request, address, name)
            held = self._by_target.get(address.pinned) if address.pinned else self._own(request, address, name)
            moved = request.subnet and reference(held, "subnet") != reference(fresh, "subnet")
            if held and moved and owner_of(held["name"]) == request.prefix:
                held = None
        return Seat(request, address, use, held or fresh, is_new=not held)

    def settle(self, seats: Iterable[Seat], staying: set[str]) -> None:
        """Make new frontends distinct from those that stay, and one of those that are for the same address."""
        names = set(staying)
        targets = {_target(self.held[name]) for name in staying}
        made: dict[str, Resource] = {}
        for seat in seats:
            if not seat.is_new:
                continue
            if not seat.use and not seat.address.pinned:
                self._keep_address(seat, targets | made.keys())
            target = _target(seat.frontend) or seat.key
            if target not in made:
                spellings = (seat.frontend["name"] + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
                seat.frontend["name"] = next(each for each in spellings if each.lower() not in names)
                # Azure cannot change the zones of a frontend.
                if not seat.use and (zones := self.held.get(seat.key, {"zones": self._cluster.zones}).get("zones")):
                    seat.frontend["zones"] = zones
                names.add(seat.key)
            seat.frontend = made.setdefault(target, seat.frontend)

    def _own(self, request: Request, address: Address, name: str) -> Resource | None:
        for key, frontend in self.held.items():
            named = key.startswith(request.prefix) and re.fullmatch(re.escape(name.lower()) + r"(-[2-9])?", key)
            if named and properties(frontend).get("privateIPAddressVersion", "IPv4") == address.family:
                return frontend
        return None

    def _internal(self, request: Request, address: Address, name: str) -> Resource:
        subnet = self._azure.subnets.get(self._cluster.subnet_name(request).lower())
        if not subnet:
            vnet = self._cluster.config.vnet_name
            raise InputError(f"the virtual network {vnet!r} has no subnet {self._cluster.subnet_name(request)!r}")
        says: Resource = {"subnet": {"id": subnet["id"]}, "privateIPAllocationMethod": "Dynamic"}
        if address.family == "IPv6":
            says["privateIPAddressVersion"] = "IPv6"
        if address.pinned:
            says |= {"privateIPAllocationMethod": "Static", "privateIPAddress": address.pinned}
        return {"name": name, "properties": says}

    def _keep_address(self, seat: Seat, taken: set[str]) -> None:
        """A Service whose frontend is made anew keeps the address that its clients know."""
        subnet = properties(self._azure.subnets[self._cluster.subnet_name(seat.request).lower()])
        prefixes = subnet.get("addressPrefixes") or [subnet["addressPrefix"]]
        for text in self._cluster.tenants[seat.request.prefix].ingress:
            ip = ipaddress.ip_address(text)
            fits = f"IPv{ip.version}" == seat.address.family and text not in (*taken, *seat.request.additional_ips)
            if fits and any(ip in ipaddress.ip_network(prefix, strict=False) for prefix in prefixes):
                seat.frontend["properties"] |= {"privateIPAllocationMethod": "Static", "privateIPAddress": text}


def _target(frontend: Resource) -> str:
    return reference(frontend, "publicIPAddress") or properties(frontend).get("privateIPAddress", "")


def _name(request: Request, address: Address) -> str:
    name = f"{request.prefix}-{request.subnet}" if request.subnet else request.prefix
    if len(name) > 75:
        name = name[:75] if name[74].isalpha() else name[:74] + "_"
    return name + address.suffix
