"""What Machines and MachineDeployments may say, and their defaults. Each method gives the spec to store."""

from msgspec.structs import replace

from hostplane.api import model
from hostplane.api.machine_sets import DeploymentSpec
from hostplane.api.machines import MachineSpec, ProviderSpec, Versions
from hostplane.components.machine_settings import Settings
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import annotations, dig
from hostplane.machines import validation
from hostplane.machines.provider import Provider

_OS_LABEL = "v1.machine-controller.kubermatic.io/operating-system"
_TEMPLATE = "spec.template.spec"


class Admission:
    def __init__(self, settings: Settings, provider: Provider) -> None:
        self._settings, self._provider = settings, provider

    async def machine(self, new: Object, old: Object | None) -> Object:
        spec = model.read(new.get("spec", {}), MachineSpec, "spec")
        if old:
            validation.check_unchanged(model.read(old["spec"], MachineSpec, "spec"), spec)
            return model.write(spec)
        validation.check_timeouts(annotations(new), "metadata.annotations")
        # The API server turns generateName into a name only after admission, so then the name is left to follow it.
        name = spec.metadata.name or new["metadata"].get("name", "")
        validation.check_node_name(name or new["metadata"].get("generateName", "") + "xxxxx")
        spec = await self._admit(spec, "spec")
        system = spec.provider_spec.value.operating_system
        labels = spec.metadata.labels | ({_OS_LABEL: system} if system else {})
        return model.write(replace(spec, metadata=replace(spec.metadata, name=name, labels=labels)))

    async def deployment(self, new: Object, old: Object | None) -> Object:
        spec = model.read(new.get("spec", {}), DeploymentSpec, "spec")
        validation.check_deployment(spec)
        stored: Object = new["spec"]
        before = dig(old, "spec", "template", "spec")
        if stored["template"]["spec"] == before:
            return stored  # a group can be scaled down even when its template would no longer pass
        admitted = await self._admit(spec.template.spec, _TEMPLATE, dig(before, "versions", "kubelet", default=""))
        return stored | {"template": stored["template"] | {"spec": model.write(admitted)}}

    async def _admit(self, spec: MachineSpec, path: str, kubelet_before: str = "") -> MachineSpec:
        config, platform = spec.provider_spec.value, self._settings.provider
        if config.cloud_provider != platform:
            raise InputError(
                f"{path}.providerSpec.value.cloudProvider: this cluster's platform is {platform}, not "
                f"{config.cloud_provider[:80]!r}; only its HostedControlPlane can allow a provider"
            )
        validation.check_machine(spec, path)
        kubelet = validation.kubelet_version(spec.versions.kubelet, kubelet_before, self._settings.version, path)
        admitted = await self._provider.admit(config, kubelet)
        return replace(spec, versions=Versions(kubelet), provider_spec=ProviderSpec(admitted))
