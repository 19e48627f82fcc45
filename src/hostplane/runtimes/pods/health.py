"""Why a workload's pods are not ready, in words that name the thing to mend."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from hostplane.api import reasons
from hostplane.kube.kinds import Object
from hostplane.kube.objects import condition, dig, is_deleting, is_true, labels
from hostplane.programs import logs
from hostplane.runtimes.pods import names
from hostplane.runtimes.runtime import READY, Health

_IMAGE_REASONS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_QUICK_EXIT = 8  # seconds; a program that gives up on one that it depends on has waited at least ten


def slim_pod(pod: Object) -> Object:
    metadata = {key: value for key, value in pod["metadata"].items() if key not in ("ownerReferences", "annotations")}
    status = {key: dig(pod, "status", key, default=[]) for key in ("conditions", "containerStatuses")}
    if is_true(pod, "Ready"):
        status = {"conditions": [condition(pod, "Ready")], "containerStatuses": []}
    return {"metadata": metadata, "status": status | {"podIP": dig(pod, "status", "podIP")}}


def health_of(name: str, controller: Object | None, pods: Sequence[Object], claims: Sequence[Object]) -> Health:
    """`controller` is the workload's Deployment or StatefulSet."""
    if controller is None:
        return Health(False, "Starting", f"{name} is being created")
    if _rolled_out(controller):
        return READY
    ready, wanted = dig(controller, "status", "readyReplicas", default=0), controller["spec"]["replicas"]
    waiting = ("Starting", f"{name} is starting ({ready} of {wanted} pods are ready)")
    reason, message = next(_problems(controller, pods, claims), waiting)
    return Health(False, reason, message, serving=ready > 0)


def _rolled_out(controller: Object) -> bool:
    status = controller.get("status", {})
    counts = {status.get(field, 0) for field in ("replicas", "updatedReplicas", "readyReplicas")}
    current = status.get("observedGeneration") == controller["metadata"]["generation"]
    return current and counts == {controller["spec"]["replicas"]}


def _problems(controller: Object, pods: Sequence[Object], claims: Sequence[Object]) -> Iterator[tuple[str, str]]:
    name, fingerprint = controller["metadata"]["name"], labels(controller["spec"]["template"])[names.FINGERPRINT]
    if is_true(controller, "ReplicaFailure"):
        yield "PodRefused", f"{name}: {condition(controller, 'ReplicaFailure').get('message')}"
    for claim in claims:
        if dig(claim, "status", "phase") != "Bound":
            storage_class = dig(claim, "spec", "storageClassName")
            advice = f"storage class {storage_class}" if storage_class else "no storage class is the default"
            yield "VolumeUnbound", f"{name}: the volume claim {claim['metadata']['name']} is not bound ({advice})"
    for pod in pods:
        if not is_deleting(pod) and labels(pod).get(names.FINGERPRINT) == fingerprint:  # not of an earlier spec
            yield from _pod_problems(pod)


def _pod_problems(pod: Object) -> Iterator[tuple[str, str]]:
    name, scheduled = pod["metadata"]["name"], condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        yield "Unschedulable", f"the pod {name} cannot be scheduled: {scheduled.get('message')}"
    for container in pod["status"]["containerStatuses"]:
        waiting = dig(container, "state", "waiting", default={})
        ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated")
        if waiting.get("reason") in _IMAGE_REASONS:
            cause = waiting.get("message", waiting["reason"])
            yield "ImageMissing", f"{container['name']} cannot get the image {container['image']}: {cause}"
        elif ended and not container.get("ready"):
            failing = (
                container["restartCount"] > 0 and _seconds(ended) < _QUICK_EXIT and "running" not in container["state"]
            )
            words = logs.last_words(ended.get("message", "").splitlines()) or ended.get("reason")
            message = f"{container['name']} exited with status {ended['exitCode']}: {words}"
            yield (reasons.COMPONENT_FAILING if failing else "Starting"), message


def _seconds(ended: Object) -> float:
    began, end = (
        datetime.fromisoformat(ended.get(key) or "1970-01-01T00:00:00Z") for key in ("startedAt", "finishedAt")
    )
    return (end - began).total_seconds() if began.year > 1970 else 0
