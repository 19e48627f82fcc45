"""What rotation and sleep need to know of a cluster's workers, and to do to its MachineDeployments."""

from collections.abc import Callable

from hostplane.api.cluster import Spec
from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT
from hostplane.components.worker_renewal import MACHINE_LABEL
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key
from hostplane.operator.tenants import Tenant


async def joined_by_hand(tenant: Tenant) -> list[str]:
    return [node["metadata"]["name"] async for node in tenant.each(kinds.NODE, labels=f"!{MACHINE_LABEL}")]


async def machines(tenant: Tenant, spec: Spec, which: Callable[[Object], bool] = bool) -> list[str]:
    if not spec.platform.has_machines:
        return []
    return [machine["metadata"]["name"] async for machine in tenant.each(MACHINE) if which(machine)]


async def patch_deployments(tenant: Tenant, spec: Spec, patch: Callable[[Object], Object | None]) -> None:
    """Each patch is made from the deployment as it is, and fails if that has changed since."""
    if spec.platform.has_machines:
        async for deployment in tenant.each(MACHINE_DEPLOYMENT):
            if wanted := patch(deployment):
                wanted.setdefault("metadata", {})["resourceVersion"] = deployment["metadata"]["resourceVersion"]
                await tenant.client.patch(MACHINE_DEPLOYMENT, Key.of(deployment), wanted)
