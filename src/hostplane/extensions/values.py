"""The values that a chart is rendered with."""

import re
from collections.abc import Mapping
from typing import Any

from hostplane.api.extension_seed import SEED_NAME
from hostplane.api.networking import Networking
from hostplane.extensions.failures import InvalidError
from hostplane.extensions.placement import Cluster
from hostplane.kube.kinds import Object
from hostplane.kube.objects import annotations, dig, labels

# Charts pass it to programs that parse it. It is not ours, whose every release would render all charts anew.
GARDENER_VERSION = "v1.120.0"
GARDEN_KUBECONFIG = "garden-kubeconfig"

_SETTINGS = {"settings": {"topologyAwareRouting": {"enabled": False}, "scheduling": {"visible": True}}}
_REFERENCE = re.compile(r"\{\{-?\s*\.resources\.([-\w]+)\.data\.([-.\w]+)\s*-?\}\}")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def for_seed(seed: Object | None, identity: str, *, kubeconfig: bool) -> Object:
    seed = seed or {"metadata": {"name": SEED_NAME}}
    garden = {"clusterIdentity": identity, "identity": identity}
    secret = {"genericKubeconfigSecretName": GARDEN_KUBECONFIG} if kubeconfig else {}
    return _gardener(seed, identity, garden | secret)


def for_cluster(cluster: Cluster) -> Object:
    """Its administrator can read these, so they say nothing of the management cluster. The cluster plays the Seed."""
    spec = {
        "provider": {"type": cluster.provider, "region": cluster.region},
        "networks": {"pods": cluster.pod_cidrs[0], "services": cluster.service_cidrs[0]},
    }
    networking = {
        "podCIDRs": list(cluster.pod_cidrs),
        "serviceCIDRs": list(cluster.service_cidrs),
        "dnsAddress": Networking(service_cidrs=cluster.service_cidrs).dns_address,
    }
    own = {"id": cluster.id, **cluster.key._asdict(), "version": cluster.version, "networking": networking}
    seed = {"metadata": {"name": cluster.key.name}, "spec": spec}
    return _gardener(seed, cluster.id, {"clusterIdentity": cluster.id}) | {"hostplane": {"cluster": own}}


def merge(lower: Object, higher: Object) -> Object:
    """Maps merge deeply; all else is replaced."""
    both = (key for key in higher if isinstance(higher[key], dict) and isinstance(lower.get(key), dict))
    return lower | higher | {key: merge(lower[key], higher[key]) for key in both}


def permitted(standard: Object, schema: Object) -> Object:
    """Those that a chart's values schema does not forbid. Many public charts refuse every key but their own."""
    if str(reference := schema.get("$ref", "")).startswith("#/"):
        schema = dig(schema, *reference.split("/")[1:], default={})
    if dig(schema, "additionalProperties") is not False:
        return standard
    return {key: value for key, value in standard.items() if dig(schema, "properties", key) is not None}


def substitute(value: Any, resources: Mapping[str, Mapping[str, str]]) -> Any:
    """With each {{ .resources.<name>.data.<key> }} filled in. Other braces are left for the chart's own `tpl`."""

    def look_up(found: re.Match[str]) -> str:
        if found[2] not in resources.get(found[1], {}):
            raise InvalidError(f"the deployment's resources have nothing for {found[0]}", "RenderingHelmValuesFailed")
        return resources[found[1]][found[2]]

    match value:
        case dict():
            return {key: substitute(each, resources) for key, each in value.items()}
        case list():
            return [substitute(each, resources) for each in value]
        case str():
            return _REFERENCE.sub(look_up, value)
    return value


def _gardener(seed: Object, identity: str, garden: Object) -> Object:
    spec, name = merge(_SETTINGS, seed.get("spec", {})), seed["metadata"]["name"]
    volumes, taints = dig(spec, "volume", "providers", default=[]), spec.get("taints", [])
    described = {
        "name": name,
        "identity": name,
        "clusterIdentity": identity,
        "labels": labels(seed),
        "annotations": {key: value for key, value in annotations(seed).items() if key != _LAST_APPLIED},
        "spec": spec,
        "taints": taints,
        "networks": spec.get("networks", {}),
        "blockCIDRs": dig(spec, "networks", "blockCIDRs", default=[]),
        "provider": dig(spec, "provider", "type", default=""),
        "region": dig(spec, "provider", "region", default=""),
        "ingressDomain": dig(spec, "ingress", "domain", default=""),
        "volumeProviders": volumes,
        "volumeProvider": dig(next(iter(volumes), None), "name", default=""),
        "protected": any(taint.get("key") == "seed.gardener.cloud/protected" for taint in taints),
        "visible": dig(spec, "settings", "scheduling", "visible", default=True),
    }
    gardenlet: Object = {"featureGates": {}}
    return {"gardener": {"version": GARDENER_VERSION, "garden": garden, "seed": described, "gardenlet": gardenlet}}
