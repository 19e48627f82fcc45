"""Registrations and installations, as Gardener's extensions know them."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec

from hostplane.api import extension_charts, extension_seed
from hostplane.api.extension_charts import GROUP, Named
from hostplane.api.model import AGE, Condition, Duration, Model, Resource, column, read, rule, rules
from hostplane.errors import InputError
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import dig, is_deleting

REGISTRATION = Kind(f"{GROUP}/v1beta1", "ControllerRegistration", "controllerregistrations", namespaced=False)
INSTALLATION = Kind(f"{GROUP}/v1beta1", "ControllerInstallation", "controllerinstallations", namespaced=False)

GARDEN = "garden"  # the namespace of the Secrets and ConfigMaps that deployments name
REGISTRATION_LABEL = f"controllerregistration.{GROUP}/name"
CONDITIONS = ("Valid", "Installed", "Healthy", "Progressing", "Required")

# It names a Helm release, which may have 53 characters, and the namespace extension-<name>.
NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,51}[a-z0-9])?$"
NAME_RULE = "an extension's name is at most 53 lower-case letters, digits and hyphens, with no hyphen at either end"

ExtensionKind = Literal[
    "BackupBucket",
    "BackupEntry",
    "Bastion",
    "ContainerRuntime",
    "ControlPlane",
    "DNSRecord",
    "Extension",
    "Infrastructure",
    "Network",
    "OperatingSystemConfig",
    "SelfHostedShootExposure",
    "Worker",
]
_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
_ClusterTypes = Annotated[tuple[Literal["shoot", "seed"], ...], msgspec.Meta(max_length=2)]
_FIXED = rules(rule("self == oldSelf", "cannot change"))


class Requirement(Model, frozen=True):
    key: Annotated[str, msgspec.Meta(min_length=1, max_length=317)]
    """A label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How it is compared."""
    values: tuple[str, ...] = ()
    """For In and NotIn."""


class Selector(Model, frozen=True):
    match_labels: dict[str, str] = {}
    """Labels that must have these values."""
    match_expressions: tuple[Requirement, ...] = ()
    """More that must hold."""


class Offer(Model, frozen=True):
    kind: ExtensionKind
    """A kind of the group extensions.gardener.cloud."""
    type: _Text
    """The spec.type of the objects that the extension looks after."""
    primary: Annotated[bool, _FIXED] = True
    """Whether it is the one controller that is responsible for them."""
    auto_enable: _ClusterTypes = ()
    """With shoot, every hosted cluster demands it; with seed, the management cluster does."""
    globally_enabled: bool = False
    """The older spelling of autoEnable: [shoot]."""
    cluster_compatibility: _ClusterTypes = ()
    """Who may demand it. Empty means shoot."""
    reconcile_timeout: Duration | None = None
    """Accepted for Gardener's files, and unused."""
    lifecycle: dict[str, str] = {}
    """Accepted for Gardener's files, and unused."""
    workerless_supported: bool = False
    """Accepted for Gardener's files, and unused."""


_Offers = Annotated[
    tuple[Offer, ...],
    msgspec.Meta(
        max_length=64,
        extra_json_schema={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["kind", "type"]},
    ),
]


class Placement(Model, frozen=True):
    policy: Literal["OnDemand", "Always", "AlwaysExceptNoShoots"] = "OnDemand"
    """Installed while a cluster demands one of the resources, always, or while there is any hosted cluster."""
    deployment_refs: Annotated[tuple[Named, ...], msgspec.Meta(max_length=1)] = ()
    """The ControllerDeployment that holds the chart."""
    seed_selector: Selector | None = None
    """It is installed only if the labels of the Seed match."""
    cluster_selector: Selector | None = None
    """If given, the chart goes into each hosted cluster whose labels match, and not into the management cluster."""


class RegistrationSpec(Model, frozen=True):
    resources: _Offers = ()
    """What the extension offers, for clusters to demand."""
    deployment: Placement = Placement()
    """What is installed, where and when."""


_SEED_SELECTOR_RULE = rule(
    "!has(self.deployment.seedSelector) || !has(self.resources) || self.resources.all(r, !r.primary)",
    "a seedSelector cannot go with a primary resource",
)


class ControllerRegistration(Model, frozen=True):
    """An extension, and where it is to be installed."""

    spec: Annotated[RegistrationSpec, rules(_SEED_SELECTOR_RULE)] = RegistrationSpec()
    """The extension."""


class Source(Model, frozen=True):
    name: Annotated[_Text, _FIXED]
    """The object's name."""
    resource_version: str = ""
    """The version of it that is meant."""


class DeploymentSource(Source, frozen=True):
    name: _Text


class ClusterRef(Model, frozen=True):
    namespace: _Text
    """The HostedControlPlane's namespace."""
    name: _Text
    """Its name."""
    id: Annotated[_Text, _FIXED]
    """The cluster's id, which no later cluster of that name shares."""


class InstallationSpec(Model, frozen=True):
    registration_ref: Source
    """The ControllerRegistration."""
    seed_ref: Source
    """The Seed, which is the management cluster."""
    deployment_ref: DeploymentSource | None = None
    """The ControllerDeployment."""
    cluster_ref: ClusterRef | None = None
    """The hosted cluster that it is installed in. Without one, that is the management cluster."""


class InstallationCondition(Condition, frozen=True):
    last_update_time: str = ""
    """When the status, reason or message last changed."""


class InstallationStatus(Model, frozen=True):
    conditions: tuple[InstallationCondition, ...] = ()
    """Valid, Installed, Healthy, Progressing and Required."""
    observed_generation: int = 0
    """The generation of the spec that the conditions describe."""
    provider_status: dict[str, Any] = {}
    """For the controller of a deployment whose type is not helm."""


_CLUSTER_RULE = rule("has(self.clusterRef) == has(oldSelf.clusterRef)", "an installation cannot change its cluster")


class ControllerInstallation(Model, frozen=True):
    """One extension in one cluster. hostplane makes and deletes these."""

    spec: Annotated[InstallationSpec, rules(_CLUSTER_RULE)]
    """What is installed, and where."""
    status: InstallationStatus | None = None
    """How it is doing."""


RESOURCES = [
    Resource(
        REGISTRATION,
        ControllerRegistration,
        short_names=["ctrlreg"],
        columns=[
            column("Policy", ".spec.deployment.policy"),
            column("Deployment", ".spec.deployment.deploymentRefs[0].name"),
            column("Resources", ".spec.resources", wide=True),
            AGE,
        ],
        rules=[rule(f"self.metadata.name.matches('{NAME_PATTERN}')", NAME_RULE)],
    ),
    *extension_charts.RESOURCES,
    Resource(
        INSTALLATION,
        ControllerInstallation,
        short_names=["ctrlinst"],
        columns=[
            column("Registration", ".spec.registrationRef.name"),
            column("Seed", ".spec.seedRef.name"),
            column("Cluster", ".spec.clusterRef.name"),
            *(column(each, f'.status.conditions[?(@.type=="{each}")].status') for each in CONDITIONS),
            AGE,
        ],
    ),
    extension_seed.RESOURCE,
]


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{name!r} is not a valid name: {NAME_RULE}")


def spec_of(registration: Object) -> RegistrationSpec:
    return read(registration.get("spec") or {}, RegistrationSpec, "spec")


def deployment_name(registration: Object) -> str:
    """Empty if it has none."""
    refs = dig(registration, "spec", "deployment", "deploymentRefs", default=[])
    return str(refs[0]["name"]) if refs else ""


def conflict(registration: Object, others: Iterable[Object]) -> str:
    """Why it may not stand beside `others`, or nothing. The API server cannot tell, as it sees one at a time."""
    claimed = _primaries(registration)
    for other in others if claimed else ():
        name = other["metadata"]["name"]
        if (
            name != registration["metadata"]["name"]
            and not is_deleting(other)
            and (both := claimed & _primaries(other))
        ):
            return f"the registration {name} is already primary for {min(both)}"
    return ""


def _primaries(registration: Object) -> set[str]:
    return {f"{offer.kind}/{offer.type}" for offer in spec_of(registration).resources if offer.primary}
