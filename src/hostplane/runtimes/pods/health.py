"""Why a workload's pods are not ready, in words that name the thing to mend."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from hostplane.api import reasons
from hostplane.components.component import API_SERVER
from hostplane.kube.kinds import Object
from hostplane.kube.objects import condition, dig, is_deleting, is_true, labels
from hostplane.programs import logs
from hostplane.runtimes.pods import names
from hostplane.runtimes.runtime import READY, Health

_IMAGE_REASONS = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_ABOUT_VOLUMES = re.compile(r"persistent ?volume", re.IGNORECASE)
_POD_METADATA = {"name", "namespace", "uid", "resourceVersion", "deletionTimestamp"}
_POD_LABELS = {names.CLUSTER, names.COMPONENT, names.FINGERPRINT}
_QUICK_EXIT = 8  # seconds; a program that gives up on one that it depends on has waited at least ten


def slim_pod(pod: Object) -> Object:
    """A fleet has thousands, and most are ready."""
    metadata = {key: value for key, value in pod["metadata"].items() if key in _POD_METADATA}
    metadata["labels"] = {key: value for key, value in labels(pod).items() if key in _POD_LABELS}
    conditions = [each for type_ in ("Ready", "PodScheduled") if (each := condition(pod, type_))]
    preparing = [each for each in dig(pod, "status", "initContainerStatuses", default=[]) if not each.get("ready")]
    containers = [*dig(pod, "status", "containerStatuses", default=[]), *preparing]
    status = {"conditions": conditions, "containerStatuses": containers}
    if is_true(pod, "Ready"):
        status = {"conditions": conditions[:1], "containerStatuses": []}
    status["podIP"] = dig(pod, "status", "podIP")
    return {"metadata": metadata, "node": dig(pod, "spec", "nodeName"), "status": status}


def slim_claim(claim: Object) -> Object:
    metadata = {key: value for key, value in claim["metadata"].items() if key in {*_POD_METADATA, "labels"}}
    spec = {"storageClassName": dig(claim, "spec", "storageClassName")}
    return {"metadata": metadata, "spec": spec, "status": {"phase": dig(claim, "status", "phase")}}


def is_stranded(pod: Object, needed: Sequence[Object]) -> bool:
    """Whether it sits out a back-off for a crash from before any of the pods that it needs was ready."""
    ready_since = [condition(each, "Ready")["lastTransitionTime"] for each in needed if is_true(each, "Ready")]
    crashes = [
        dig(container, "lastState", "terminated", "finishedAt")
        for container in pod["status"]["containerStatuses"]
        if dig(container, "state", "waiting", "reason") == "CrashLoopBackOff"
    ]
    return bool(ready_since) and not is_deleting(pod) and any(at and at < min(ready_since) for at in crashes)


def health_of(name: str, controller: Object | None, pods: Sequence[Object], claims: Sequence[Object]) -> Health:
    """`controller` is the workload's Deployment or StatefulSet."""
    if controller is None:
        return Health(False, "Starting", f"{name} is being created")
    if _rolled_out(controller):
        # A Deployment stops counting a pod that is on its way out, but callers can still land on it.
        leaving = name == API_SERVER and any(is_deleting(pod) and is_true(pod, "Ready") for pod in pods)
        return Health(False, "Starting", f"{name}'s old pod is stopping", serving=True) if leaving else READY
    ready, wanted = dig(controller, "status", "readyReplicas", default=0), controller["spec"]["replicas"]
    staying = sum(is_true(pod, "Ready") and not is_deleting(pod) for pod in pods)
    waiting = ("Starting", f"{name} is starting ({min(staying, wanted)} of {wanted} pods are ready)")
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
    current = [pod for pod in pods if not is_deleting(pod) and labels(pod).get(names.FINGERPRINT) == fingerprint]
    found = [problem for pod in current for problem in _pod_problems(pod)]
    # Most storage classes bind a claim only once its pod has a node, so the scheduler may know the real cause.
    yield from (each for each in found if each[0] == "Unschedulable" and not _ABOUT_VOLUMES.search(each[1]))
    for claim in claims:
        if dig(claim, "status", "phase") != "Bound":
            storage_class = dig(claim, "spec", "storageClassName")
            advice = f"storage class {storage_class}" if storage_class else "no storage class is the default"
            yield "VolumeUnbound", f"{name}: the volume claim {claim['metadata']['name']} is not bound ({advice})"
    yield from found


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
        elif waiting.get("reason") in ("CreateContainerConfigError", "CreateContainerError"):
            yield waiting["reason"], f"the pod {name} cannot start: {waiting.get('message')}"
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
