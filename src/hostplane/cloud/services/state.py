"""Where a Service stands with us."""

from hostplane.cloud.services.annotations import PREFIX
from hostplane.kube.kinds import Object
from hostplane.kube.objects import annotations, dig, is_deleting

FINALIZER = "service.kubernetes.io/load-balancer-cleanup"


def wants_balancer(service: Object) -> bool:
    spec = service["spec"]
    return spec.get("type") == "LoadBalancer" and not spec.get("loadBalancerClass") and not is_deleting(service)


def has_finalizer(service: Object) -> bool:
    return FINALIZER in service["metadata"].get("finalizers", [])


def is_tenant(service: Object) -> bool:
    """A Service with a loadBalancerClass is another controller's, and so is its finalizer."""
    return wants_balancer(service) or (has_finalizer(service) and not service["spec"].get("loadBalancerClass"))


def ingress(service: Object) -> list[Object]:
    return list(dig(service, "status", "loadBalancer", "ingress", default=[]))


def wish(service: Object) -> object:
    """All of a Service that bears on Azure. Our own writes leave it as it is."""
    if not wants_balancer(service):
        return "leaving" if is_tenant(service) else None
    notes = {key: value for key, value in annotations(service).items() if key.startswith(PREFIX)}
    return service["metadata"]["uid"], service["spec"], notes
