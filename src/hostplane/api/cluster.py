"""The HostedControlPlane resource."""

from typing import Annotated, Literal

import msgspec

from hostplane.api import versions
from hostplane.api.access import Audit, Expose, Oidc, Pem, Tunnel
from hostplane.api.backup import Backup, BackupStatus, Restore
from hostplane.api.lifecycle import Rotation
from hostplane.api.model import (
    AGE,
    DNS_LABEL,
    Condition,
    Duration,
    Model,
    Reference,
    Resource,
    column,
    read,
    rule,
    rules,
)
from hostplane.api.networking import NETWORKING_RULES, Networking
from hostplane.api.overrides import HOSTING_RULES, Addons, Hosting, Image, Overrides
from hostplane.api.platforms import PLATFORM_RULES, Platform
from hostplane.errors import HostplaneError
from hostplane.kube.client import Client, UnknownKindError
from hostplane.kube.kinds import CONFIG_MAP, SECRET, Kind, Object

HCP = Kind("hostplane.dev/v1alpha1", "HostedControlPlane", "hostedcontrolplanes")
KUBECONFIG_KEY = "kubeconfig"
NAME_RULE = "a name is at most 63 lower-case letters, digits and hyphens, and starts and ends with a letter or digit"

_FIXED = rules(rule("self == oldSelf", "cannot change once the cluster exists"))
_SUPPORTED = "|".join(minor.replace(".", "[.]") for minor in versions.PATCHES)

Version = Annotated[
    str,
    msgspec.Meta(pattern=versions.PATTERN, max_length=16),
    rules(rule(f"self.matches('^v?({_SUPPORTED})([.]|$)')", f"choose from {', '.join(versions.PATCHES)}")),
]


class Demand(Model, frozen=True):
    type: Annotated[str, msgspec.Meta(min_length=1, max_length=253)]
    """The type, as a ControllerRegistration lists it."""
    kind: Annotated[str, msgspec.Meta(min_length=1, max_length=63)] = "Extension"
    """The kind, as a ControllerRegistration lists it."""


class Spec(Model, frozen=True):
    version: Version | None = None
    """Kubernetes, as "1.34" or "1.34.3". A minor is resolved once and never moves by itself. Raise it to upgrade."""
    availability: Annotated[Literal["SingleReplica", "HighlyAvailable"], _FIXED] = "SingleReplica"
    """HighlyAvailable runs three etcd members and replicated components. As processes, there is always one of each."""
    networking: Annotated[Networking, NETWORKING_RULES] = Networking()
    """Address ranges. They cannot change."""
    feature_gates: Annotated[dict[str, bool], msgspec.Meta(max_length=256)] = {}
    """Feature gates of the API server, the controller manager and the scheduler."""
    service_ca: Pem | None = msgspec.field(name="serviceCA", default=None)
    """More PEM certificates for pods to trust. They reach every namespace through kube-root-ca.crt."""
    components: Overrides = Overrides()
    """Flags, images and resources of single components."""
    addons: Addons = Addons()
    """What hostplane keeps running on the workers."""
    image_registry: Image | None = None
    """A mirror of upstream's images."""
    hosting: Annotated[Hosting, HOSTING_RULES] = Hosting()
    """As pods: where the control plane runs and keeps its data."""
    expose: Expose = Expose()
    """As pods: how the API server is reached."""
    tunnel: Tunnel = Tunnel()
    """As pods: how the API server reaches workers in other networks."""
    oidc: Oidc | None = None
    """Sign-in with an OpenID Connect issuer's tokens."""
    audit: Audit | None = None
    """Audit events, written as JSON lines to the API server's log."""
    platform: Annotated[Platform, PLATFORM_RULES] = Platform()
    """Where workers and load balancers come from. Once chosen, it cannot become another."""
    extensions: Annotated[tuple[Demand, ...], msgspec.Meta(max_length=64)] = ()
    """Registered extensions that this cluster needs."""
    backup: Backup | None = None
    """Where backups go, and how often."""
    restore: Restore | None = None
    """Where a new cluster's data comes from."""
    certificate_lifetime: Duration = "8760h"
    """How long the control plane's certificates last. Each is renewed when a third of its time is left."""
    rotation: Rotation = Rotation()
    """Requests for new keys, as `hostplane rotate` makes them."""
    asleep: bool = False
    """While true, none of its programs run. hostplane sets it too, for sleepAfter and wakeOnRequest."""
    sleep_after: Duration | None = None
    """Sleep after this long without a request from outside the control plane. It turns on the audit log."""
    wake_on_request: bool = True
    """Whether a connection to a sleeping cluster wakes it and is then answered."""
    ttl: Duration | None = None
    """Delete the cluster, with all its data, this long after it was created."""
    paused: bool = False
    """While true, hostplane changes nothing in the cluster, which keeps running."""


class Status(Model, frozen=True):
    version: str = ""
    """The Kubernetes version that runs."""
    endpoint: str = ""
    """The API server's address."""
    kubeconfig: Reference | None = None
    """A Secret whose key kubeconfig gives an administrator's access."""
    namespace: str = ""
    """The management cluster's namespace that holds this cluster's keys and programs."""
    infra_id: str = msgspec.field(name="infraID", default="")
    """What the cluster's cloud resources are named after."""
    certificates_expire: str = ""
    """When the first certificate would expire if it were not renewed."""
    backup: BackupStatus | None = None
    """The latest backup."""
    observed_generation: int = 0
    """The generation of the spec that this status describes."""
    observed_inputs: dict[str, str] = {}
    """The resourceVersion of each Secret and ConfigMap that it describes, by Kind/name; 0 for one that is missing."""
    conditions: tuple[Condition, ...] = ()
    """Ready says whether the cluster is usable, and if not, what blocks it. Each component has a condition too."""


class HostedControlPlane(Model, frozen=True):
    """A Kubernetes cluster whose control plane is hosted by hostplane."""

    spec: Spec = Spec()
    """The cluster that is wanted. Every field is optional."""
    status: Status | None = None
    """The cluster as it is."""


_READY = '.status.conditions[?(@.type=="Ready")]'

RESOURCE = Resource(
    HCP,
    HostedControlPlane,
    short_names=["hcp"],
    columns=[
        column("Version", ".status.version"),
        column("Ready", f"{_READY}.status"),
        column("State", f"{_READY}.reason"),
        column("Endpoint", ".status.endpoint"),
        AGE,
        column("Message", f"{_READY}.message", wide=True),
    ],
    rules=[rule(f"self.metadata.name.matches('^{DNS_LABEL}$')", NAME_RULE)],
)


def references(spec: Spec) -> list[tuple[Kind, str]]:
    """The Secrets and ConfigMaps, beside the resource, that the spec names."""
    azure, external = spec.platform.azure, spec.platform.external
    named = [
        *((SECRET, each) for each in spec.hosting.image_pull_secrets),
        *((SECRET, each) for each in (spec.backup.secrets() if spec.backup else [])),
        (SECRET, azure and azure.credentials),
        (SECRET, external and external.credentials),
        (CONFIG_MAP, external and external.config),
    ]
    return [(kind, reference.name) for kind, reference in named if reference]


async def require_installed(client: Client) -> None:
    try:
        await client.kind_of(HCP.new("any"))
    except UnknownKindError:
        raise HostplaneError(f"hostplane is not installed in {client.config.server}: see `hostplane install`") from None


def spec_of(resource: Object) -> Spec:
    return read(resource.get("spec") or {}, Spec, "spec")
