"""Which extension belongs in which cluster."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from hostplane.api import extensions, model
from hostplane.api.extensions import Offer, RegistrationSpec, Selector
from hostplane.kube import selectors
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting, labels

_PLATFORM_KINDS = ("ControlPlane", "Infrastructure", "Worker")

Pair = tuple[str, str]
"""A kind and a type."""


@dataclass(frozen=True)
class Cluster:
    """What extensions may know of a hosted cluster."""

    id: str
    key: Key
    labels: Mapping[str, str]
    provider: str = ""
    region: str = ""
    asked: frozenset[Pair] = frozenset()
    version: str = ""
    pod_cidrs: tuple[str, ...] = ()
    service_cidrs: tuple[str, ...] = ()
    deleting: bool = False

    def demands(self, offer: Offer) -> bool:
        by_platform = offer.kind in _PLATFORM_KINDS and offer.type == self.provider
        by_default = offer.globally_enabled or "shoot" in offer.auto_enable
        return _is_for_clusters(offer) and (by_platform or by_default or (offer.kind, offer.type) in self.asked)


def cluster_of(resource: Object, cluster_id: str) -> Cluster:
    platform = dig(resource, "spec", "platform", default={})
    return Cluster(
        id=cluster_id,
        key=Key.of(resource),
        labels=labels(resource),
        provider=dig(platform, "external", "provider") or next(iter(platform), ""),
        region=dig(platform, "azure", "location", default=""),
        asked=frozenset((each["kind"], each["type"]) for each in dig(resource, "spec", "extensions", default=[])),
        version=dig(resource, "status", "version", default=""),
        pod_cidrs=tuple(dig(resource, "spec", "networking", "podCIDRs", default=())),
        service_cidrs=tuple(dig(resource, "spec", "networking", "serviceCIDRs", default=())),
        deleting=is_deleting(resource),
    )


def installation_name(registration: str, cluster_id: str) -> str:
    """The management cluster's id is empty."""
    return f"{registration}.{cluster_id}" if cluster_id else registration


def places(
    registration: Object, seed_labels: Mapping[str, str], clusters: Sequence[Cluster], in_use: Set[str]
) -> Iterator[Cluster | None]:
    """Where it is to be installed; None is the management cluster. `in_use` names installations that are Required."""
    spec, name = extensions.spec_of(registration), registration["metadata"]["name"]
    if is_deleting(registration) or not _selects(spec.deployment.seed_selector, seed_labels):
        return
    if spec.deployment.cluster_selector is None:
        if name in in_use or _is_wanted_in_seed(spec, clusters):
            yield None
        return
    everywhere = spec.deployment.policy != "OnDemand" or not spec.resources
    for cluster in clusters:
        wanted = (
            everywhere or any(map(cluster.demands, spec.resources)) or installation_name(name, cluster.id) in in_use
        )
        if wanted and not cluster.deleting and _selects(spec.deployment.cluster_selector, cluster.labels):
            yield cluster


def unmet(cluster: Cluster, registrations: Iterable[Object]) -> list[Pair]:
    """What it asks for that nothing offers to it. Its platform is no such thing: hostplane itself looks after that."""
    specs = [extensions.spec_of(each) for each in registrations if not is_deleting(each)]
    offered = {
        (offer.kind, offer.type)
        for spec in specs
        if _selects(spec.deployment.cluster_selector, cluster.labels)
        for offer in filter(_is_for_clusters, spec.resources)
    }
    return sorted(cluster.asked - offered)


def _is_wanted_in_seed(spec: RegistrationSpec, clusters: Sequence[Cluster]) -> bool:
    policy = spec.deployment.policy
    if policy == "Always" or (policy == "AlwaysExceptNoShoots" and clusters):
        return True
    return any("seed" in offer.auto_enable or any(each.demands(offer) for each in clusters) for offer in spec.resources)


def _is_for_clusters(offer: Offer) -> bool:
    return "shoot" in (offer.cluster_compatibility or ["shoot"])


def _selects(selector: Selector | None, marks: Mapping[str, str]) -> bool:
    return selector is None or selectors.matches(model.write(selector), marks)
