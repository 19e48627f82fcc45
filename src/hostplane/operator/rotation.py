"""Replacing a cluster's authorities and keys while it serves: trust both, reissue, then drop the old."""

from typing import get_args

from hostplane.components import worker_renewal
from hostplane.components.progress import KeyRotation, RotationStep
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig, is_true, timestamp
from hostplane.operator import machinery
from hostplane.operator.context import Context, Pass, Running, Step
from hostplane.operator.reencryption import Reencryption
from hostplane.operator.status import listed
from hostplane.operator.tenants import Tenant

_MARK = "hostplane.dev/authority"
_DOING = {
    "trust": "trusting the new keys beside the old",
    "reissue": "switching to the new keys",
    "workers": "renewing the workers",
    "secrets": "encrypting Secrets with the new key",
    "drop": "dropping the old keys",
}


class Rotations(Step):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._reencryption = Reencryption(context.wake)

    async def before(self, current: Pass) -> None:
        record = current.cluster.record
        asked, done = record.spec.rotation, record.rotated
        if asked.certificates not in ("", done.get("certificates")):
            record.keys.leaves.clear()
            done["certificates"] = asked.certificates
        if asked.authorities not in ("", done.get("authorities")) and not record.rotation:
            record.rotation = KeyRotation(asked.authorities)
            record.keys.add_successors()

    async def after(self, current: Pass, running: Running) -> None:
        record = current.cluster.record
        if not (rotation := record.rotation):
            return
        waiting: str | None = ""
        if running.settled and running.tenant:
            waiting = await _waiting_for(current, rotation, running.tenant, self._reencryption)
        current.findings.busy("Rotating", ": ".join(filter(None, [_DOING[rotation.step], waiting])))
        if waiting is None:
            _advance(current, rotation)

    async def forget(self, cluster_id: str) -> None:
        self._reencryption.cancel(cluster_id)


async def _waiting_for(current: Pass, rotation: KeyRotation, tenant: Tenant, reencryption: Reencryption) -> str | None:
    """None once the step is done. Every program already runs as the step describes it."""
    if rotation.step == "workers" and (old := await _old_workers(current, rotation, tenant)):
        current.waits.append(1)
        return f"waiting for {listed(old)}"
    if rotation.step == "secrets":
        return reencryption.progress(current, tenant.client.config)
    if rotation.step == "drop":  # the API server only ever adds to this list of whom aggregated APIs trust
        await tenant.client.delete(kinds.CONFIG_MAP, "extension-apiserver-authentication", "kube-system")
    return None


def _advance(current: Pass, rotation: KeyRotation) -> None:
    record, steps = current.cluster.record, get_args(RotationStep)
    if rotation.step == steps[-1]:
        record.rotated["authorities"], record.rotation = rotation.token, None
        return
    rotation.step, rotation.since = steps[steps.index(rotation.step) + 1], timestamp()
    if rotation.step == "reissue":
        record.keys.promote_successors()
    elif rotation.step == "drop":
        record.keys.drop_predecessors()


async def _old_workers(current: Pass, rotation: KeyRotation, tenant: Tenant) -> list[str]:
    """Machines are replaced by a rolling update. Other nodes are renewed in place, by a pod."""

    def roll(deployment: Object) -> Object | None:
        marked = dig(deployment, "spec", "template", "metadata", "annotations", _MARK) == rotation.since
        return None if marked else {"spec": {"template": {"metadata": {"annotations": {_MARK: rotation.since}}}}}

    spec = current.cluster.record.spec
    await machinery.patch_deployments(tenant, spec, roll)
    old = await machinery.machines(tenant, spec, lambda each: each["metadata"]["creationTimestamp"] < rotation.since)
    pods = tenant.each(kinds.POD, worker_renewal.NAMESPACE, labels=f"k8s-app={worker_renewal.NAME}")
    renewed = {dig(pod, "spec", "nodeName") async for pod in pods if is_true(pod, "Ready")}
    return old + [name for name in await machinery.joined_by_hand(tenant) if name not in renewed]
