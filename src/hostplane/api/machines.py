"""The Machine resource, in the shape that Kubermatic's machine-controller made known, and its annotations."""

from typing import Annotated, Any, Literal

import msgspec

from hostplane.api.model import AGE, Condition, Model, Resource, column
from hostplane.kube.kinds import Kind, Object

GROUP = "cluster.k8s.io"
MACHINE = Kind(f"{GROUP}/v1alpha1", "Machine", "machines")
MACHINE_SET = Kind(MACHINE.api_version, "MachineSet", "machinesets")
MACHINE_DEPLOYMENT = Kind(MACHINE.api_version, "MachineDeployment", "machinedeployments")

SKIP_DRAIN = "hostplane.dev/skip-drain"
"""With any value, on a Machine: it goes without a drain, whatever budgets say. It also ends a drain that has begun.

Annotate first and then delete or scale down. On a MachineSet or MachineDeployment, it covers all of its Machines.
"""

DELETE_FIRST = f"{GROUP}/delete-machine"
"""With any value but an empty one, on a Machine: it goes first when its set shrinks. cluster-autoscaler sets it."""

JOIN_TIMEOUT = "hostplane.dev/join-timeout"
NOT_READY_TIMEOUT = "hostplane.dev/not-ready-timeout"
DRAIN_TIMEOUT = "hostplane.dev/drain-timeout"
TIMEOUTS = {JOIN_TIMEOUT: "20m", NOT_READY_TIMEOUT: "10m", DRAIN_TIMEOUT: "2h"}
"""Annotations of a Machine, with their defaults. 0 means no limit."""

# For most clients the API server drops an unknown field in silence. Kept, it reaches the webhook, which refuses it.
_UNKNOWN_KEPT = msgspec.Meta(extra_json_schema={"x-kubernetes-preserve-unknown-fields": True})


class Metadata(Model, frozen=True):
    name: str = ""
    """For a Node, the Machine's name unless given."""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    creation_timestamp: Any = None
    """Ignored. Manifests exported from other clusters have it."""


class Taint(Model, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class Versions(Model, frozen=True):
    kubelet: str = ""
    """Such as 1.34.3. Its minor is the control plane's or up to three older. By default, the control plane's."""


class ProviderConfig(Model, frozen=True):
    cloud_provider: str
    """The cluster's platform: azure or local."""
    cloud_provider_spec: dict[str, Any] = {}
    """The provider's own settings."""
    operating_system: str = ""
    """Such as ubuntu. A provider refuses those that it does not support."""
    operating_system_spec: dict[str, Any] = {}
    ssh_public_keys: tuple[str, ...] = ()
    """Lines of an authorized_keys file."""
    ca_public_key: str = ""
    """An SSH authority whose certificates may sign in."""
    network: dict[str, Any] = {}
    overwrite_cloud_config: str = ""


class ProviderSpec(Model, frozen=True):
    value: Annotated[ProviderConfig, _UNKNOWN_KEPT]


class MachineSpec(Model, frozen=True):
    provider_spec: ProviderSpec
    """What the machine is made from."""
    metadata: Metadata = Metadata()
    """The name, labels and annotations of the Node."""
    taints: tuple[Taint, ...] = ()
    """The taints that the Node starts with."""
    versions: Versions = Versions()
    """What the machine runs."""
    provider_id: str = msgspec.field(name="providerID", default="")
    """The instance, once it exists."""


class Address(Model, frozen=True):
    type: Literal["InternalIP", "ExternalIP", "Hostname", "InternalDNS", "ExternalDNS"]
    address: str


class NodeReference(Model, frozen=True):
    name: str
    uid: str = ""
    kind: str = ""
    api_version: str = ""


class MachineStatus(Model, frozen=True):
    node_ref: NodeReference | None = None
    """The Node, once it has joined."""
    versions: Versions | None = None
    """What the Node reports."""
    addresses: tuple[Address, ...] = ()
    """As the provider gives them. The kubelet gets a serving certificate for these alone."""
    conditions: tuple[Condition, ...] = ()
    """Ready says whether the Node is, and if not, what the Machine waits for."""
    error_reason: str = ""
    """Set while there is a failure that waiting will not mend."""
    error_message: str = ""


class Machine(Model, frozen=True):
    """One worker: an instance at the cluster's provider, and its Node."""

    spec: MachineSpec
    """It cannot change."""
    status: MachineStatus | None = None


def spec_columns(spec: str) -> list[Object]:
    """For a MachineSpec at that path."""
    value = f"{spec}.providerSpec.value"
    return [column("Provider", f"{value}.cloudProvider"), column("OS", f"{value}.operatingSystem")]


LAST_COLUMNS = [AGE, column("Deleted", ".metadata.deletionTimestamp", "date", wide=True)]
_READY = '.status.conditions[?(@.type=="Ready")]'

RESOURCE = Resource(
    MACHINE,
    Machine,
    short_names=["ma"],
    columns=[
        *spec_columns(".spec"),
        column("Node", ".status.nodeRef.name"),
        column("Kubelet", ".spec.versions.kubelet"),
        column("Address", ".status.addresses[0].address"),
        column("State", f"{_READY}.reason"),
        *LAST_COLUMNS,
        column("Message", f"{_READY}.message", wide=True),
    ],
)
