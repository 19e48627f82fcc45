"""All that an installation is rendered from. It is rendered again exactly when this changes."""

from dataclasses import dataclass
from functools import cached_property

from hostplane.api import extension_charts, extensions
from hostplane.api.extension_charts import ControllerDeployment, Helm, Named, ResourceRef
from hostplane.api.extension_seed import SEED_NAME
from hostplane.api.extensions import GARDEN
from hostplane.errors import InputError
from hostplane.extensions import values
from hostplane.extensions.charts import Source
from hostplane.extensions.failures import InvalidError
from hostplane.extensions.world import Installation, World
from hostplane.kube.applier import digest
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, decode_secret, dig

_POD_SECURITY = "security.gardener.cloud/pod-security-enforce"


@dataclass(frozen=True)
class Inputs:
    deployment: str
    source: Source
    values: Object
    standard: Object
    namespace_labels: dict[str, str]
    garden_kubeconfig: bool
    secrets: tuple[str, ...]
    """Values that came from Secrets, which no message may quote."""

    @cached_property
    def digest(self) -> str:
        chart = [self.source.inline, self.source.url]
        return digest([chart, self.values, self.standard, self.namespace_labels, self.garden_kubeconfig])

    @property
    def attempt(self) -> str:
        """New credentials for the registry are a reason to try again, but not to render again."""
        return digest([self.digest, self.source.docker_config, self.source.ca])


def gather(world: World, installation: Installation, identity: str) -> Inputs:
    """`identity` is the management cluster's."""
    name, cluster = installation.release.name, world.clusters.get(installation.cluster_id)
    registration = _registration(world, name)
    chart_name = extensions.deployment_name(registration)
    deployment, chart = _deployment(world, chart_name)
    inject = deployment.inject_garden_kubeconfig
    if cluster and inject:
        message = "injectGardenKubeconfig would lead a hosted cluster to the management cluster, so it is refused"
        raise InvalidError(message, "ChartInformationInvalid")
    resources = {each.name: _data(world, each.resource_ref) for each in deployment.resources}
    hidden = (resources[each.name] for each in deployment.resources if each.resource_ref.kind == "Secret")
    marks = {"gardener.cloud/role": "extension", extensions.REGISTRATION_LABEL: name}
    if level := annotations(registration).get(_POD_SECURITY):
        marks["pod-security.kubernetes.io/enforce"] = level
    seed = world.seeds.get(SEED_NAME)
    return Inputs(
        deployment=chart_name,
        source=_source(world, chart),
        values=values.substitute(chart.values, resources),
        standard=values.for_cluster(cluster) if cluster else values.for_seed(seed, identity, kubeconfig=inject),
        namespace_labels=marks,
        garden_kubeconfig=inject,
        secrets=tuple(text for data in hidden for text in data.values()),
    )


def _registration(world: World, name: str) -> Object:
    def age(each: Object) -> tuple[str, str]:
        return each["metadata"]["creationTimestamp"], Key.of(each).name

    registration = world.registry.registrations.get(name)
    if registration is None:
        raise InvalidError(f"there is no ControllerRegistration {name}", "RegistrationNotFound")
    older = (each for each in world.registry.registrations.values() if age(each) < age(registration))
    if cause := extensions.conflict(registration, older):
        raise InvalidError(cause, "RegistrationConflict")
    return registration


def _deployment(world: World, name: str) -> tuple[ControllerDeployment, Helm]:
    found = world.registry.deployments.get(name)
    if found is None or not extension_charts.is_helm(found):
        raise InvalidError(f"there is no ControllerDeployment {name} of the type helm", "DeploymentNotFound")
    try:
        return extension_charts.deployment_of(found), extension_charts.helm_of(found)
    except InputError as error:
        raise InvalidError(str(error), "ChartInformationInvalid") from None


def _source(world: World, chart: Helm) -> Source:
    def secret(named: Named | None, key: str) -> str:
        if named is None:
            return ""
        if text := _text(world.secrets.get(named.name, GARDEN) or {}).get(key):
            return text
        raise InvalidError(f"there is no Secret {GARDEN}/{named.name} with the key {key}", "OCIChartCannotBePulled")

    if (oci := chart.oci_repository) is None:
        return Source(inline=chart.raw_chart or "")
    login, ca = secret(oci.pull_secret_ref, ".dockerconfigjson"), secret(oci.ca_bundle_secret_ref, "bundle.crt")
    return Source(url=oci.url, docker_config=login, ca=ca)


def _data(world: World, ref: ResourceRef) -> dict[str, str]:
    is_secret = ref.kind == "Secret"
    found = (world.secrets if is_secret else world.config_maps).get(ref.name, GARDEN)
    if found is None:
        raise InvalidError(f"there is no {ref.kind} {GARDEN}/{ref.name}", "RenderingHelmValuesFailed")
    return _text(found) if is_secret else dict(dig(found, "data", default={}))


def _text(secret: Object) -> dict[str, str]:
    return {key: value.decode(errors="replace") for key, value in decode_secret(secret).items()}
