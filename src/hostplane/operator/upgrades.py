"""Moving a cluster to a newer Kubernetes, in the order that upstream's version skew policy asks for."""

from typing import get_args

from hostplane.api import reasons, versions
from hostplane.components.progress import UpgradeStep
from hostplane.kube import kinds
from hostplane.kube.objects import dig
from hostplane.operator import backups
from hostplane.operator.context import Pass, Running, Step
from hostplane.operator.status import listed
from hostplane.operator.tenants import Tenant

_KUBELET_LAG = 3  # minor versions
_DOING = {
    "workers": "checking the workers' versions",
    "backup": "taking a backup first",
    "api-server": "replacing the API server",
    "controllers": "replacing the controllers",
}


class Upgrades(Step):
    async def after(self, current: Pass, running: Running) -> None:
        record = current.cluster.record
        if not (upgrade := record.upgrade):
            return
        current.findings.busy("Upgrading", f"to {upgrade.target}, {_DOING[upgrade.step]}")
        if not (running.settled and running.tenant):
            return
        if upgrade.step == "workers" and (behind := await _too_old(running.tenant, upgrade.target)):
            message = (
                f"spec.version: upgrade these workers first, as {upgrade.target} is too new for them: {listed(behind)}"
            )
            current.findings.block(reasons.INVALID_SPEC, message)
            current.waits.append(10)
        elif upgrade.step != "backup" or backups.backed_up_for_upgrade(current):
            steps = get_args(UpgradeStep)
            if upgrade.step == steps[-1]:  # add-ons follow the cluster's version, so they move last
                record.version, record.upgrade = upgrade.target, None
            else:
                upgrade.step = steps[steps.index(upgrade.step) + 1]


async def _too_old(tenant: Tenant, target: str) -> list[str]:
    behind = []
    async for node in tenant.each(kinds.NODE):
        kubelet = dig(node, "status", "nodeInfo", "kubeletVersion", default="")
        if len(have := versions.numbers(kubelet)) > 1 and versions.numbers(target)[1] - have[1] > _KUBELET_LAG:
            behind.append(f"{node['metadata']['name']} ({kubelet[:30]})")
    return behind
