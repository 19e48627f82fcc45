"""A cluster's TLSRoute. Gateway API is optional, and each release serves that kind under other versions."""

from contextlib import suppress

from hostplane.api.cluster import Spec
from hostplane.components.component import API_SERVER
from hostplane.kube.client import Client, UnknownKindError
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import dig
from hostplane.runtimes.pods import exposure
from hostplane.runtimes.runtime import READY, Health

KINDS = [Kind(f"gateway.networking.k8s.io/{each}", "TLSRoute", "tlsroutes") for each in ("v1", "v1alpha3", "v1alpha2")]


async def served_kind(client: Client) -> Kind | None:
    for kind in KINDS:
        with suppress(UnknownKindError):
            return await client.kind_of(kind.new(API_SERVER))
    return None


def routes(spec: Spec, kind: Kind) -> list[Object]:
    if spec.expose.type != "Gateway" or not (gateway := spec.expose.gateway):
        return []
    wanted = {
        "parentRefs": [{"name": gateway.name, "namespace": gateway.namespace, "port": gateway.port}],
        "hostnames": [spec.expose.hostname],
        "rules": [{"backendRefs": [{"name": API_SERVER, "port": exposure.public_ports(spec)[API_SERVER]}]}],
    }
    return [kind.new(API_SERVER, spec=wanted)]


def health_of(route: Object) -> Health:
    """Whether the Gateway has taken the route as it is now."""
    parent, generation = route["spec"]["parentRefs"][0], route["metadata"]["generation"]
    verdicts = [
        each
        for status in dig(route, "status", "parents", default=[])
        for each in status.get("conditions", [])
        if each["type"] == "Accepted" and each.get("observedGeneration", generation) == generation
    ]
    if any(each["status"] == "True" for each in verdicts):
        return READY
    cause = next((each.get("message") or each["reason"] for each in verdicts), "it has not answered")
    message = f"the Gateway {parent['namespace']}/{parent['name']} has not accepted the TLSRoute: {cause}"
    return Health(False, "RouteNotAccepted", message, serving=True)
