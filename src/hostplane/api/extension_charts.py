"""The ControllerDeployment resource: a Helm chart and its values."""

from typing import Annotated, Any, Literal

import msgspec

from hostplane.api.model import AGE, Model, Name, Resource, column, read, rule, rules
from hostplane.errors import InputError
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import dig

GROUP = "core.gardener.cloud"
DEPLOYMENT = Kind(f"{GROUP}/v1", "ControllerDeployment", "controllerdeployments", namespaced=False)
OLD_DEPLOYMENT = Kind(f"{GROUP}/v1beta1", DEPLOYMENT.name, DEPLOYMENT.plural, namespaced=False)

MAX_INLINE_BYTES = 2**20  # in base64, it still fits one object of etcd

_Address = Annotated[str, msgspec.Meta(pattern=r"^(oci://)?[A-Za-z0-9\[][-A-Za-z0-9._:/@+\[\]]*$", max_length=1024)]


class Named(Model, frozen=True):
    name: Name
    """The object's name."""


class OciRepository(Model, frozen=True):
    ref: _Address | None = None
    """A whole reference, with its tag or digest."""
    repository: _Address | None = None
    """A reference without them."""
    tag: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_][-A-Za-z0-9._+]*$", max_length=128)] | None = None
    """The chart's tag."""
    digest: Annotated[str, msgspec.Meta(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None
    """The chart's digest, which wins over the tag."""
    pull_secret_ref: Named | None = None
    """A Secret in the namespace garden with the key .dockerconfigjson."""
    ca_bundle_secret_ref: Named | None = None
    """A Secret in the namespace garden whose key bundle.crt verifies the registry."""

    @property
    def url(self) -> str:
        whole = self.ref or (f"{self.repository}@{self.digest}" if self.digest else f"{self.repository}:{self.tag}")
        return f"oci://{whole.removeprefix('oci://')}"


_Oci = Annotated[
    OciRepository,
    rules(
        rule(
            "has(self.ref) ? !has(self.repository) && !has(self.tag) && !has(self.digest)"
            " : has(self.repository) && (has(self.tag) || has(self.digest))",
            "give ref alone, or repository with a tag or a digest",
        )
    ),
]


class _Chart(Model, frozen=True):
    values: dict[str, Any] = {}
    """Values that replace the chart's defaults."""
    oci_repository: _Oci | None = None
    """Where the chart is pulled from, if it is not given here."""


class Helm(_Chart, frozen=True):
    raw_chart: str | None = None
    """The chart as a gzipped tarball, in base64."""


class ProviderConfig(_Chart, frozen=True):
    chart: str | None = None
    """The chart as a gzipped tarball, in base64."""


class ResourceRef(Model, frozen=True):
    kind: Literal["Secret", "ConfigMap"]
    """The object's kind."""
    name: Name
    """The object's name, in the namespace garden."""
    api_version: Literal["v1"] = "v1"
    """The kind's version."""


class NamedResource(Model, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[-A-Za-z0-9_]+$", max_length=253)]
    """What values call it, as in {{ .resources.<name>.data.<key> }}."""
    resource_ref: ResourceRef
    """A Secret or ConfigMap."""


def _one_source(field: str) -> msgspec.Meta:
    return rules(rule(f"has(self.{field}) != has(self.ociRepository)", f"give one of {field} and ociRepository"))


class ControllerDeployment(Model, frozen=True):
    """A Helm chart and its values. Both versions hold the fields of both, so nothing is lost between them."""

    helm: Annotated[Helm, _one_source("rawChart")] | None = None
    """The chart, as v1 spells it."""
    type: str | None = None
    """As in v1beta1: helm. Any other type is left to another controller."""
    provider_config: dict[str, Any] | None = None
    """The chart, as v1beta1 spells it: chart or ociRepository, and values."""
    inject_garden_kubeconfig: bool = False
    """Whether the chart's pods get GARDEN_KUBECONFIG, which leads to the management cluster. Only if they run in it."""
    resources: Annotated[tuple[NamedResource, ...], msgspec.Meta(max_length=64)] = ()
    """Secrets and ConfigMaps that values refer to."""


RESOURCES = [
    Resource(
        kind,
        ControllerDeployment,
        short_names=["ctrldeploy"],
        columns=[column("Reference", ".helm.ociRepository.ref"), AGE],
        rules=[
            rule("has(self.helm) != has(self.type)", "give either helm, or type with providerConfig"),
            rule("has(self.type) || !has(self.providerConfig)", "providerConfig needs a type"),
        ],
    )
    for kind in (DEPLOYMENT, OLD_DEPLOYMENT)
]


def is_helm(deployment: Object) -> bool:
    return bool(deployment.get("type", "helm") == "helm")


def deployment_of(deployment: Object) -> ControllerDeployment:
    body = {key: value for key, value in deployment.items() if key not in ("apiVersion", "kind", "metadata")}
    return read(body, ControllerDeployment, "")


def helm_of(deployment: Object) -> Helm:
    """The chart in either spelling. Nulls in its values stay, as they remove the chart's defaults."""
    field = "helm" if "helm" in deployment else "providerConfig"
    if field == "helm":
        found = read(deployment[field], Helm, field)
    else:
        old = read(deployment.get(field, {}), ProviderConfig, field)
        found = Helm(raw_chart=old.chart, oci_repository=old.oci_repository)
    if (found.raw_chart is None) == (found.oci_repository is None):
        raise InputError(f"{field}: give either a chart or an ociRepository")
    return msgspec.structs.replace(found, values=dig(deployment, field, "values", default={}))
