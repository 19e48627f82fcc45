"""Who may reach a Service."""

import ipaddress
import re
from dataclasses import dataclass

from hostplane.cloud import flags
from hostplane.cloud.services.annotations import PREFIX, Annotations
from hostplane.errors import InputError
from hostplane.kube.kinds import Object

_RANGE_ANNOTATIONS = ("azure-allowed-ip-ranges", "load-balancer-source-ranges")
_TAGS = "azure-allowed-service-tags"
_CIDR = re.compile(r"[0-9a-fA-F:.]+/(0|[1-9][0-9]{0,2})")


@dataclass(frozen=True)
class Sources:
    tags: tuple[str, ...]  # each gets a rule of its own
    ranges: dict[str, tuple[str, ...]]  # by family, aggregated
    deny_others: bool
    invalid: tuple[str, ...]


def read(notes: Annotations, spec: Object, *, internal: bool) -> Sources:
    """A range that cannot be read allows nobody and denies everyone else, so that a typing error opens nothing."""
    annotated = [
        each for name in _RANGE_ANNOTATIONS if (text := notes.get(name)) is not None for each in text.split(",")
    ]
    specified = spec.get("loadBalancerSourceRanges") or []
    parsed = {text.strip(): _network(text.strip()) for text in (*annotated, *specified)}
    if specified and any(parsed[text.strip()] for text in annotated):
        names = " or ".join(PREFIX + name for name in _RANGE_ANNOTATIONS if notes.get(name) is not None)
        raise InputError(f"spec.loadBalancerSourceRanges cannot be used together with {names}")
    tags = flags.listed(notes.text(_TAGS))
    if notes.get(_TAGS) is not None and not tags:
        raise InputError(f"{PREFIX}{_TAGS} is empty")
    v4 = ipaddress.collapse_addresses(each for each in parsed.values() if isinstance(each, ipaddress.IPv4Network))
    v6 = ipaddress.collapse_addresses(each for each in parsed.values() if isinstance(each, ipaddress.IPv6Network))
    invalid = tuple(text for text, network in parsed.items() if network is None)
    deny = notes.is_true("azure-deny-all-except-load-balancer-source-ranges")
    return Sources(
        tags=tags if tags or parsed or internal else ("Internet",),
        ranges={"IPv4": tuple(sorted(map(str, v4))), "IPv6": tuple(sorted(map(str, v6)))},
        deny_others=bool(invalid or (deny and parsed)),
        invalid=invalid,
    )


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text) if _CIDR.fullmatch(text) else None
    except ValueError:
        return None
