"""What rotation and sleep need to know of a cluster's workers, and to do to its MachineDeployments."""

import re
from collections.abc import Callable
from typing import NamedTuple

from hostplane.api.cluster import Spec
from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT, MACHINE_SET
from hostplane.components.worker_renewal import MACHINE_LABEL
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, ConflictError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting
from hostplane.operator.tenants import Tenant

_URL = re.compile(r'Post "[^"]*": ')


class Census(NamedTuple):
    going: list[str]
    """Machines that a deployment owns or that are being deleted, and the deployments and sets that may make more."""
    others: list[str]
    """Machines that nothing would make again."""


async def joined_by_hand(tenant: Tenant) -> list[str]:
    return [node["metadata"]["name"] async for node in tenant.each(kinds.NODE, labels=f"!{MACHINE_LABEL}")]


async def machines(tenant: Tenant, spec: Spec, which: Callable[[Object], bool] = bool) -> list[str]:
    if not spec.platform.has_machines:
        return []
    return [machine["metadata"]["name"] async for machine in tenant.each(MACHINE) if which(machine)]


async def census(tenant: Tenant, spec: Spec) -> Census:
    """Owners are read first, so a Machine that one of them makes meanwhile is not missed."""
    found, owners = Census([], []), set[str]()
    if not spec.platform.has_machines:
        return found
    for kind in (MACHINE_DEPLOYMENT, MACHINE_SET, MACHINE):
        async for each in tenant.each(kind):
            metadata = each["metadata"]
            if kind is MACHINE_DEPLOYMENT or owners & {one["uid"] for one in metadata.get("ownerReferences", [])}:
                owners.add(metadata["uid"])
                if kind is MACHINE or _may_make_machines(each):
                    found.going.append(metadata["name"])
            elif kind is MACHINE:
                (found.going if is_deleting(each) else found.others).append(metadata["name"])
    return found


def _may_make_machines(owner: Object) -> bool:
    return bool(
        owner["spec"]["replicas"] or dig(owner, "status", "observedGeneration") != owner["metadata"]["generation"]
    )


def without_url(error: Exception) -> str:
    """The API server quotes a webhook's URL when it cannot call it, and that of ours is secret."""
    return _URL.sub("", str(error))


async def patch_deployments(tenant: Tenant, spec: Spec, patch: Callable[[Object], Object | None]) -> None:
    """Each patch is made from the deployment as it is, and fails if that has changed since."""
    if spec.platform.has_machines:
        async for deployment in tenant.each(MACHINE_DEPLOYMENT):
            if wanted := patch(deployment):
                wanted.setdefault("metadata", {})["resourceVersion"] = deployment["metadata"]["resourceVersion"]
                await _patch(tenant, Key.of(deployment), wanted)


async def _patch(tenant: Tenant, key: Key, patch: Object) -> None:
    try:
        await tenant.client.patch(MACHINE_DEPLOYMENT, key, patch)
    except ConflictError:
        raise
    except ApiError as error:
        raise HostplaneError(f"cannot change MachineDeployment {key}: {without_url(error)}") from None
