"""Settings for single components, and for where a control plane's pods run."""

from typing import Annotated, Literal

import msgspec

from hostplane.api.flags import OWNED
from hostplane.api.model import Model, Name, Quantity, Reference, rule, rules

Image = Annotated[str, msgspec.Meta(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9._:/@-]*$", max_length=512)]
Labels = Annotated[dict[str, str], msgspec.Meta(max_length=32)]


class Resources(Model, frozen=True):
    requests: dict[str, Quantity | int] = {}
    """What the scheduler reserves, such as cpu and memory."""
    limits: dict[str, Quantity | int] = {}
    """What may not be exceeded."""


class Toleration(Model, frozen=True):
    key: str = ""
    """The taint's key; empty matches all."""
    operator: Literal["Equal", "Exists"] | None = None
    """Whether the value must be equal, which is the default."""
    value: str = ""
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect; none matches all."""
    toleration_seconds: int | None = None
    """How long a NoExecute taint is borne."""


class Placement(Model, frozen=True):
    node_selector: Labels = {}
    """Labels that the management cluster's node must have."""
    tolerations: Annotated[tuple[Toleration, ...], msgspec.Meta(max_length=32)] = ()
    """Taints that the pods bear."""


class Override(Placement, frozen=True):
    extra_args: Annotated[dict[str, str | int], msgspec.Meta(max_length=64)] = {}
    """More flags, by name without dashes. They replace hostplane's defaults, but not the flags that it owns."""
    image: Image | None = None
    """Another image. In a management cluster's pods, the administrator must have allowed it."""
    resources: Resources | None = None
    """Replaces the component's default requests."""

    def flags(self) -> dict[str, list[str]]:
        return {name: [str(value)] for name, value in self.extra_args.items()}


class Addon(Model, frozen=True):
    enabled: bool = True
    """Whether hostplane keeps it in the cluster."""
    image: Image | None = None
    """Another image."""


def _refusing_owned_flags(component: str) -> msgspec.Meta:
    owned = f"{OWNED[component]}.filter(flag, flag in self.extraArgs)"
    message = f"'hostplane sets --' + {owned}[0] + ' itself, so it cannot be overridden'"
    return rules({"rule": f"!has(self.extraArgs) || {owned}.size() == 0", "messageExpression": message})


class Overrides(Model, rename="kebab", frozen=True):
    etcd: Annotated[Override, _refusing_owned_flags("etcd")] | None = None
    """The store."""
    kube_apiserver: Annotated[Override, _refusing_owned_flags("kube-apiserver")] | None = None
    """The API server."""
    kube_controller_manager: Annotated[Override, _refusing_owned_flags("kube-controller-manager")] | None = None
    """The controller manager."""
    kube_scheduler: Annotated[Override, _refusing_owned_flags("kube-scheduler")] | None = None
    """The scheduler."""
    cloud_controller_manager: Annotated[Override, _refusing_owned_flags("cloud-controller-manager")] | None = None
    """The cloud-controller-manager of an azure or external platform."""
    machine_controller: Override | None = None
    """The machine controller of an azure or local platform."""
    konnectivity_server: Override | None = None
    """The API server's end of the tunnel."""

    def of(self, component: str) -> Override:
        return getattr(self, component.replace("-", "_"), None) or Override()

    def given(self) -> dict[str, Override]:
        every = {name.replace("_", "-"): getattr(self, name) for name in self.__struct_fields__}
        return {name: override for name, override in every.items() if override}


class Addons(Model, frozen=True):
    coredns: Addon = Addon()
    """Cluster DNS."""
    kube_proxy: Addon = Addon()
    """Service addresses on each node."""
    pod_network: Addon = Addon()
    """A bridge network on the machines that hostplane makes. Turn it off to bring your own CNI."""


class Hosting(Placement, frozen=True):
    image_pull_secrets: Annotated[tuple[Reference, ...], msgspec.Meta(max_length=8)] = ()
    """Secrets for pulling the control plane's images."""
    storage_class: Name | None = None
    """The class of etcd's volumes, if not the default one. It cannot change."""
    storage_size: Quantity = "8Gi"
    """The size of each etcd volume. It cannot change."""


HOSTING_RULES = rules(
    rule(
        "self.storageSize == oldSelf.storageSize && has(self.storageClass) == has(oldSelf.storageClass)"
        " && (!has(self.storageClass) || self.storageClass == oldSelf.storageClass)",
        "storageClass and storageSize cannot change once the cluster exists",
    )
)
