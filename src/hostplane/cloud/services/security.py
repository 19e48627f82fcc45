"""The security group that the Services call for, merged with the rules of others."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from hostplane.azure.client import Resource
from hostplane.azure.errors import ArmError
from hostplane.cloud.nodes.facts import family as family_of
from hostplane.cloud.resources import by_name, children, properties, with_properties
from hostplane.cloud.services.frontends import Seat
from hostplane.cloud.services.request import Port, Request
from hostplane.cloud.services.world import FAMILIES, Cluster

_PREFIX = "k8s-azure-lb"
_RULES = "securityRules"
_PRIORITIES = range(500, 4096)
_PROTOCOLS = {"TCP": "Tcp", "UDP": "Udp", "SCTP": "*"}


class Rule(NamedTuple):
    """A rule without its destinations. Services that ask for the same one share it."""

    name: str
    allows: bool
    protocol: str
    sources: tuple[str, ...]
    ports: tuple[str, ...]

    @classmethod
    def allow(cls, family: str, protocol: str, sources: Iterable[str], ports: Iterable[int]) -> "Rule":
        sources, numbers = tuple(sorted(sources)), tuple(sorted(map(str, ports)))
        text = f"{protocol}_{','.join(sources)}_{','.join(numbers)}"
        digest = hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
        return cls(f"{_PREFIX}_allow_{family}_{digest}", True, protocol, sources, numbers)

    @classmethod
    def deny(cls, family: str) -> "Rule":
        return cls(f"{_PREFIX}_deny-all_{family}", False, "*", ("*",), ("*",))


Grants = set[tuple[Rule, str]]
"""Each rule with each of its destinations."""


def asked(cluster: Cluster, seat: Seat, ports: Sequence[Port], pools: Collection[str]) -> Grants:
    """As upstream does, this covers Nodes and additional IPs of a family that the Service itself lacks."""
    request = seat.request
    nodes = (ip for family, ips in cluster.node_ips.items() if cluster.pool_name(family).lower() in pools for ip in ips)
    targets = [*([seat.ip] if request.floating else nodes), *request.additional_ips]
    other_seats = {address.family for address in request.addresses} - {seat.address.family}
    rules = {family: _rules(request, family, ports) for family in FAMILIES if family not in other_seats}
    return {(rule, target) for target in targets if target for rule in rules.get(family_of(target), ())}


def in_order(requests: Iterable[Request]) -> Iterator[Rule]:
    """Every rule that these may ask for, in the order in which upstream would give them priorities."""
    for request in requests:
        rules = [rule for family in FAMILIES for rule in _rules(request, family, request.ports)]
        yield from sorted(rules, key=lambda rule: list(_PROTOCOLS.values()).index(rule.protocol))


def _rules(request: Request, family: str, ports: Sequence[Port]) -> list[Rule]:
    numbers = defaultdict(list)
    for port in ports:
        numbers[_PROTOCOLS[port.protocol]].append(port.number if request.floating else port.node_port)
    origins = [(tag,) for tag in request.sources.tags] + list(filter(None, [request.sources.ranges[family]]))
    rules = [Rule.allow(family, protocol, origin, each) for protocol, each in numbers.items() for origin in origins]
    return [*rules, Rule.deny(family)] if request.sources.deny_others else rules


def held(group: Resource | None) -> Grants:
    grants: Grants = set()
    for each in filter(_is_ours, children(group, _RULES)):
        says = properties(each)
        sources = tuple(sorted(_plural(says, "sourceAddressPrefix", "es")))
        ports = tuple(sorted(_plural(says, "destinationPortRange", "s")))
        rule = Rule(each["name"], says.get("access") == "Allow", says.get("protocol", "*"), sources, ports)
        grants.update((rule, target) for target in _plural(says, "destinationAddressPrefix", "es"))
    return grants


def serving(grants: Grants, doors: set[tuple[str, str, int]]) -> Grants:
    """Those that concern any of these addresses, protocols and ports. Port 0 stands for all."""
    at = defaultdict(list)
    for address, protocol, port in doors:
        at[address].append((protocol, port))

    def concerns(rule: Rule, protocol: str, port: int) -> bool:
        same_protocol = protocol in ("All", rule.protocol) or rule.protocol == "*"
        return not rule.allows or (same_protocol and (not port or str(port) in rule.ports))

    return {(rule, target) for rule, target in grants if any(concerns(rule, *door) for door in at.get(target, ()))}


def narrows(before: Grants, after: Grants) -> bool:
    return any(rule.allows for rule, _ in before - after) or any(not rule.allows for rule, _ in after - before)


def merge(group: Resource, grants: Grants, order: Iterable[Rule]) -> Resource:
    """A rule that is already there keeps its priority. New ones get theirs in this order."""
    if held(group) == grants:
        return group
    targets = defaultdict(list)
    for rule, target in sorted(grants):
        targets[rule].append(target)
    before = by_name(children(group, _RULES))
    names = {rule.name.lower() for rule in targets}
    rules = {name: rule for name, rule in before.items() if name in names or not _is_ours(rule)}
    taken = {properties(rule).get("priority") for rule in rules.values()}
    free = [priority for priority in _PRIORITIES if priority not in taken]
    for rule in dict.fromkeys([*(each for each in order if each in targets), *targets]):
        if rule.name.lower() not in rules:
            if not free:
                raise ArmError(400, "SecurityRuleLimitReached", "the security group has no free priority")
            rules[rule.name.lower()] = {
                "name": rule.name,
                "properties": {"priority": free.pop(0 if rule.allows else -1)},
            }
        rules[rule.name.lower()] = with_properties(rules[rule.name.lower()], dict(_says(rule, targets[rule])))
    return with_properties(group, {_RULES: list(rules.values())})


def _says(rule: Rule, targets: Sequence[str]) -> Iterator[tuple[str, object]]:
    yield from {"protocol": rule.protocol, "direction": "Inbound", "sourcePortRange": "*"}.items()
    yield "access", "Allow" if rule.allows else "Deny"
    for key, values in (("sourceAddressPrefix", rule.sources), ("destinationAddressPrefix", targets)):
        yield key, values[0] if len(values) == 1 else None
        yield key + "es", None if len(values) == 1 else list(values)
    yield "destinationPortRange", "*" if rule.ports == ("*",) else None
    yield "destinationPortRanges", None if rule.ports == ("*",) else list(rule.ports)


def _is_ours(rule: Resource) -> bool:
    return bool(rule["name"].startswith(_PREFIX) and 500 <= properties(rule).get("priority", 0) <= 4096)


def _plural(says: Resource, key: str, ending: str) -> list[str]:
    return list(filter(None, [says.get(key), *(says.get(key + ending) or [])]))
