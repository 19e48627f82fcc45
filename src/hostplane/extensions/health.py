"""Whether one object is healthy, and whether it is still rolling out. Each answer is a cause, or empty."""

import math

from hostplane.kube.kinds import Object
from hostplane.kube.objects import condition, dig, is_true

_ROLLING = ("Deployment", "StatefulSet", "DaemonSet")
_OBSERVED = (*_ROLLING, "ReplicaSet", "ReplicationController")
_GROUPS = ("v1", "apps", "batch", "apiextensions.k8s.io")  # other groups reuse these kinds' names
_UNOBSERVED = "its controller has not seen the latest change"


def ailment(obj: Object) -> str:
    kind, status = _kind(obj), obj.get("status") or {}
    if kind in _OBSERVED and _is_unobserved(obj):
        return _UNOBSERVED
    match kind:
        case "Deployment":
            return _conditions(obj, Available="True") or _conditions(
                obj, True, Progressing="True", ReplicaFailure="False"
            )
        case "StatefulSet" | "ReplicaSet" | "ReplicationController":
            return _too_few(status.get("readyReplicas", 0), _replicas(obj), "ready")
        case "DaemonSet":
            return _daemon_set(obj, status)
        case "Pod" if status.get("phase") not in ("Running", "Succeeded"):
            return f"its phase is {status.get('phase', 'Unknown')}"
        case "Job":
            return _conditions(obj, True, Failed="False")
        case "Service" if dig(obj, "spec", "type") == "LoadBalancer" and not dig(status, "loadBalancer", "ingress"):
            return "its load balancer has no address"
        case "CustomResourceDefinition":
            return _conditions(obj, NamesAccepted="True", Established="True") or _conditions(
                obj, True, Terminating="False"
            )
    return ""


def rollout(obj: Object) -> str:
    kind, status = _kind(obj), obj.get("status") or {}
    if kind not in _ROLLING:
        return ""
    if _is_unobserved(obj):
        return _UNOBSERVED
    if kind == "StatefulSet":
        return _too_few(status.get("updatedReplicas", 0), _replicas(obj), "updated")
    if kind == "DaemonSet":
        return _too_few(status.get("updatedNumberScheduled", 0), status.get("desiredNumberScheduled", 0), "updated")
    progressing = condition(obj, "Progressing")
    if not is_true(obj, "Progressing") or progressing.get("reason") != "NewReplicaSetAvailable":
        return str(progressing.get("message") or "its new ReplicaSet is not available")
    pods = status.get("replicas", 0) + status.get("terminatingReplicas", 0)
    return "" if pods == _replicas(obj) else f"it has {pods} pods, and wants {_replicas(obj)}"


def _daemon_set(obj: Object, status: Object) -> str:
    desired = status.get("desiredNumberScheduled", 0)
    if status.get("numberMisscheduled"):
        return f"{status['numberMisscheduled']} pods run on nodes where they should not"
    spare = dig(obj, "spec", "updateStrategy", "rollingUpdate", "maxUnavailable", default=0) if rollout(obj) else 0
    spare = math.ceil(desired * int(spare[:-1]) / 100) if isinstance(spare, str) else spare
    unavailable = status.get("numberUnavailable", 0)
    return _too_few(status.get("currentNumberScheduled", 0), desired, "scheduled") or (
        f"{unavailable} of {desired} pods are unavailable" if unavailable > spare else ""
    )


def _conditions(obj: Object, optional: bool = False, /, **wanted: str) -> str:
    for type_, status in wanted.items():
        found = condition(obj, type_)
        if found.get("status", status if optional else None) != status:
            return f"{type_} is {found.get('status', 'not reported')}. {found.get('message', '')}".rstrip(". ")
    return ""


def _too_few(count: int, wanted: int, state: str) -> str:
    return f"{count} of {wanted} pods are {state}" if count < wanted else ""


def _kind(obj: Object) -> str:
    return str(obj["kind"]) if obj["apiVersion"].partition("/")[0] in _GROUPS else ""


def _replicas(obj: Object) -> int:
    return int(dig(obj, "spec", "replicas", default=1))


def _is_unobserved(obj: Object) -> bool:
    return bool(dig(obj, "status", "observedGeneration", default=0) < obj["metadata"].get("generation", 0))
