"""Readings of a Machine's Node."""

from hostplane.api.machines import GROUP
from hostplane.components.worker_renewal import MACHINE_LABEL
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, condition, dig, is_true, labels

MACHINE_ANNOTATION = f"{GROUP}/machine"  # how cluster-autoscaler finds a Node's Machine

_UNINITIALISED = "node.cloudprovider.kubernetes.io/uninitialized"
_CONDITIONS = ("Ready", "NetworkUnavailable")


def slim(node: Object) -> Object:
    """Most of a Node is its list of images, and most of its changes are heartbeats."""
    conditions = [
        {key: found[key] for key in ("type", "status", "message") if key in found}
        for found in (condition(node, type_) for type_ in _CONDITIONS)
        if found
    ]
    info = {"kubeletVersion": dig(node, "status", "nodeInfo", "kubeletVersion", default="")}
    return node | {"status": {"conditions": conditions, "nodeInfo": info}}


def name_for(machine: Object) -> str:
    return str(dig(machine, "spec", "metadata", "name") or machine["metadata"]["name"])


def belongs(node: Object, machine: Object) -> bool:
    """For a Node with the right name. Either may lack its providerID for a while, and Azure's differ in case."""
    ids = [dig(each, "spec", "providerID", default="").casefold() for each in (node, machine)]
    if "" in ids:
        return labels(node).get(MACHINE_LABEL) in (None, machine["metadata"]["uid"])
    return bool(ids[0] == ids[1])


def trouble(node: Object) -> str | None:
    """Why pods cannot use it, or None."""
    if not is_true(node, "Ready"):
        return str(condition(node, "Ready").get("message") or "the Node is not Ready")
    if any(taint["key"] == _UNINITIALISED for taint in dig(node, "spec", "taints", default=[])):
        return "the cloud-controller-manager has not initialised the Node"
    if is_true(node, "NetworkUnavailable"):
        return str(condition(node, "NetworkUnavailable").get("message") or "the Node's network is unavailable")
    return None


def missing_metadata(node: Object, machine: Object) -> Object:
    """A patch of its metadata. Taints are left to the kubelet, so that one which is meant to be lifted stays lifted."""
    given = dig(machine, "spec", "metadata", default={})
    parts = {
        "labels": (labels(node), given.get("labels", {}) | {MACHINE_LABEL: machine["metadata"]["uid"]}),
        "annotations": (annotations(node), given.get("annotations", {}) | {MACHINE_ANNOTATION: str(Key.of(machine))}),
    }
    return {part: wanted for part, (present, wanted) in parts.items() if not wanted.items() <= present.items()}
