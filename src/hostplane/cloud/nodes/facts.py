"""Readings of a Node."""

from hostplane.azure import resource_types
from hostplane.azure.ids import ResourceId
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import annotations, dig, labels

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"  # a taint
PROVIDED_IP = "alpha.kubernetes.io/provided-node-ip"


def slim(node: Object) -> Object:
    """All that we read of a Node. Its list of images alone is often several times this size."""
    kept = {key: value for key, value in annotations(node).items() if key == PROVIDED_IP}
    conditions = dig(node, "status", "conditions", default=[])
    status = {
        "addresses": addresses(node),
        "conditions": [each for each in conditions if each["type"] in ("Ready", "NetworkUnavailable")],
    }
    return node | {"metadata": node["metadata"] | {"annotations": kept}, "status": status}


def name(node: Object) -> str:
    return str(node["metadata"]["name"])


def uid(node: Object) -> str:
    return str(node["metadata"]["uid"])


def provider_id(node: Object) -> str:
    return str(dig(node, "spec", "providerID", default=""))


def vm_id(node: Object) -> ResourceId | None:
    """The VM or scale-set instance that the providerID names, if it names one."""
    try:
        id = ResourceId.parse(provider_id(node).removeprefix("azure://"))
    except InputError:
        return None
    return id if id.is_a(resource_types.VM) or id.is_a(resource_types.SCALE_SET_VM) else None


def is_managed(node: Object) -> bool:
    """False for a Node that says that it is not an Azure VM."""
    if labels(node).get("kubernetes.azure.com/managed", "").lower() == "false":
        return False
    return not provider_id(node) or vm_id(node) is not None


def resource_group(node: Object, default: str) -> str:
    return labels(node).get("kubernetes.azure.com/resource-group") or default


def is_control_plane(node: Object) -> bool:
    held = labels(node)
    roles = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
    return any(role in held for role in roles) or held.get("kubernetes.io/role") == "master"


def taints(node: Object) -> list[Object]:
    return list(dig(node, "spec", "taints", default=[]))


def has_taint(node: Object, key: str) -> bool:
    return any(taint["key"] == key for taint in taints(node))


def addresses(node: Object) -> list[Object]:
    return list(dig(node, "status", "addresses", default=[]))


def internal_ips(node: Object) -> list[str]:
    return [each["address"] for each in addresses(node) if each["type"] == "InternalIP"]


def pod_ranges(node: Object) -> list[str]:
    return list(dig(node, "spec", "podCIDRs", default=[]))


def family(address: str) -> str:
    """IPv4 or IPv6, as Kubernetes and Azure both spell them, of an address or a range."""
    return "IPv6" if ":" in address else "IPv4"
