"""MachineSets and MachineDeployments, which are to Machines what ReplicaSets and Deployments are to Pods."""

from typing import Annotated, Literal

import msgspec

from hostplane.api.machines import LAST_COLUMNS, MACHINE_DEPLOYMENT, MACHINE_SET, MachineSpec, Metadata, spec_columns
from hostplane.api.model import Condition, Model, Resource, column
from hostplane.kube.kinds import Object

MAX_REPLICAS = 5000  # the most nodes that Kubernetes supports

Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Replicas = Annotated[int, msgspec.Meta(ge=0, le=MAX_REPLICAS)]
_ZERO_SHOWN = msgspec.Meta(extra_json_schema={"default": 0})


class Requirement(Model, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class Selector(Model, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class Template(Model, frozen=True):
    spec: MachineSpec
    """The spec of each Machine."""
    metadata: Metadata = Metadata()
    """The labels and annotations of each Machine."""


class _Spec(Model, frozen=True):
    selector: Selector
    """It must match the template's labels. Whatever it matches that has no owner is adopted."""
    template: Template
    """What each Machine is made from."""
    replicas: Replicas = 1
    """How many Machines there should be."""
    min_ready_seconds: Annotated[Count, _ZERO_SHOWN] = 0
    """How long a Node must be Ready before its Machine counts as available."""


class _Status(Model, frozen=True):
    observed_generation: int = 0
    """The generation of the spec that this status describes."""
    replicas: int = 0
    """Machines that are not being deleted."""
    ready_replicas: int = 0
    """Those whose Node is Ready."""
    available_replicas: int = 0
    """Those whose Node has been Ready for minReadySeconds."""
    terminating_replicas: int = 0
    """Machines that are being drained or deleted."""


class SetSpec(_Spec, frozen=True):
    delete_policy: Literal["Random", "Newest", "Oldest"] = "Random"
    """Which Machines go when the set shrinks, after the marked and the broken ones."""


class SetStatus(_Status, frozen=True):
    fully_labeled_replicas: int = 0
    """Machines that have all of the template's labels."""
    error_reason: str = ""
    """Set while Machines cannot be created, or broken ones are not being replaced."""
    error_message: str = ""


class MachineSet(Model, frozen=True):
    """Keeps a number of equal Machines, and replaces broken ones."""

    spec: SetSpec
    status: SetStatus | None = None


class RollingUpdate(Model, frozen=True):
    max_surge: int | str = 1
    """How many Machines beyond replicas a rollout may have, draining ones included. A percentage rounds up."""
    max_unavailable: Annotated[int | str, _ZERO_SHOWN] = 0
    """How many of replicas a rollout may leave unavailable. A percentage rounds down."""


class Strategy(Model, frozen=True):
    type: Literal["RollingUpdate"] = "RollingUpdate"
    """The only one there is."""
    rolling_update: RollingUpdate = RollingUpdate()
    """The limits that a rollout keeps to."""


class DeploymentSpec(_Spec, frozen=True):
    strategy: Strategy = Strategy()
    """How Machines are replaced when the template changes."""
    revision_history_limit: Count = 1
    """How many empty old MachineSets are kept."""
    progress_deadline_seconds: Count = 600
    """How long it may make no progress before the condition Progressing turns false. It keeps trying."""
    paused: bool = False
    """While true, there is no rollout. Scaling still works."""


class DeploymentStatus(_Status, frozen=True):
    updated_replicas: int = 0
    """Machines made from the current template."""
    unavailable_replicas: int = 0
    """Machines that are wanted and not available."""
    last_progress_time: str = ""
    """What progressDeadlineSeconds counts from."""
    conditions: tuple[Condition, ...] = ()
    """Available says whether enough Machines are. Progressing says what it waits for."""


class MachineDeployment(Model, frozen=True):
    """A group of workers, which are replaced a few at a time when their template changes."""

    spec: DeploymentSpec
    status: DeploymentStatus | None = None


def _columns(*more: Object) -> list[Object]:
    return [
        column("Replicas", ".spec.replicas", "integer"),
        column("Available-Replicas", ".status.availableReplicas", "integer"),
        *spec_columns(".spec.template.spec"),
        *more,
        column("Kubelet", ".spec.template.spec.versions.kubelet"),
        *LAST_COLUMNS,
    ]


SET_RESOURCE = Resource(
    MACHINE_SET, MachineSet, ["ms"], _columns(column("MachineDeployment", ".metadata.ownerReferences[0].name"))
)
DEPLOYMENT_RESOURCE = Resource(
    MACHINE_DEPLOYMENT,
    MachineDeployment,
    ["md"],
    [*_columns(), column("Message", '.status.conditions[?(@.type=="Progressing")].message', wide=True)],
)
