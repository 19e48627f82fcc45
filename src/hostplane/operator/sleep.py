"""Stopping an idle cluster and starting it again. `spec.asleep` is what is wanted, by a user or by us."""

from collections import defaultdict

from hostplane import durations
from hostplane.api import reasons
from hostplane.api.cluster import HCP
from hostplane.api.machines import SKIP_DRAIN
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, dig
from hostplane.operator import machinery
from hostplane.operator.context import Context, Pass, Running, Step
from hostplane.operator.idleness import Idleness
from hostplane.operator.status import listed
from hostplane.operator.tenants import Tenant
from hostplane.runtimes.runtime import Health

_REPLICAS = "hostplane.dev/replicas-before-sleep"
_ASLEEP = "asleep"  # tells our SKIP_DRAIN from the user's


class Sleep(Step):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._idleness: dict[str, Idleness] = defaultdict(Idleness)

    async def before(self, current: Pass) -> None:
        record, cluster_id = current.cluster.record, current.cluster.id
        if self.context.runtime.doors.was_knocked_on(cluster_id) and dig(current.resource, "spec", "asleep"):
            await self._ask(current, asleep=False)
        elif not _may_sleep(current):
            if record.sleep == "asleep":
                record.sleep = "drowsy"
        elif not (record.etcd_formed and record.spec.platform.has_machines):
            record.sleep = "asleep"
        if record.sleep == "asleep":
            current.scope = "nothing"

    async def after(self, current: Pass, running: Running) -> None:
        record, tenant = current.cluster.record, running.tenant if running.settled else None
        if record.sleep == "asleep":
            await self.forget(current.cluster.id)
            wakes = "the next connection wakes it" if record.spec.wake_on_request else "`hostplane wake` starts it"
            current.findings.wait_for(Health(False, reasons.ASLEEP, wakes))
        elif _may_sleep(current):
            await self.forget(current.cluster.id)
            await _fall_asleep(current, tenant)
        elif record.sleep == "drowsy" and tenant:
            await machinery.patch_deployments(tenant, record.spec, _scale_back)
            record.sleep = "awake"
        elif record.spec.sleep_after and tenant and not record.spec.asleep:
            await self._sleep_if_idle(current, running, tenant, durations.parse(record.spec.sleep_after))

    async def forget(self, cluster_id: str) -> None:
        self._idleness.pop(cluster_id, None)

    async def _sleep_if_idle(self, current: Pass, running: Running, tenant: Tenant, limit: float) -> None:
        servers = self.context.runtime.replicas(current.cluster, tenant.client.config)
        if left := await self._idleness[current.cluster.id].seconds_left(servers, limit):
            current.waits.append(left)
        elif others := await _other_workers(current, tenant):
            message = f"it is idle, but these workers would lose their control plane: {listed(others)}"
            current.findings.conditions["CanSleep"] = Health(False, reasons.OTHER_WORKERS, message)
            current.waits.append(min(limit, 60))
        else:
            current.findings.conditions["CanSleep"] = Health(True, "Idle")
            await self._ask(current, asleep=True)

    async def _ask(self, current: Pass, *, asleep: bool) -> None:
        """The next pass acts on it."""
        await self.forget(current.cluster.id)
        patch = {"spec": {"asleep": asleep}}
        self.context.resources.remember(await self.context.client.patch(HCP, Key.of(current.resource), patch))


def _may_sleep(current: Pass) -> bool:
    """An upgrade or a rotation needs the cluster running, and sends it back to sleep when it is done."""
    record = current.cluster.record
    wanted = dig(current.resource, "spec", "asleep") and record.spec.asleep
    return bool(wanted and not record.upgrade and not record.rotation and record.data.restore != "pending")


async def _other_workers(current: Pass, tenant: Tenant) -> list[str]:
    """Those that sleep does not remove."""
    census = await machinery.census(tenant, current.cluster.record.spec)
    return [*await machinery.joined_by_hand(tenant), *census.others]


async def _fall_asleep(current: Pass, tenant: Tenant | None) -> None:
    record, left = current.cluster.record, list[str]()
    if record.sleep == "awake":
        record.sleep = "drowsy"  # stored before any replica count is touched, so that it is always put back
    elif tenant:
        left, others = await machinery.census(tenant, record.spec)
        if others:
            message = f"it cannot sleep, as no MachineDeployment would bring back the Machines {listed(others)}"
            current.findings.block(reasons.OTHER_WORKERS, f"{message}: delete them, or run `hostplane wake`")
            current.waits.append(5)
        elif left:
            await machinery.patch_deployments(tenant, record.spec, _scale_to_zero)
            current.waits.append(0.5)
        else:
            record.sleep = "asleep"
    current.findings.busy("FallingAsleep", f"removing the machines {listed(left)}" if left else "stopping")


def _scale_to_zero(deployment: Object) -> Object | None:
    replicas = dig(deployment, "spec", "replicas")
    skip = annotations(deployment).get(SKIP_DRAIN, _ASLEEP)  # its pods have nowhere to go
    marks = {_REPLICAS: str(replicas), SKIP_DRAIN: skip}
    return {"metadata": {"annotations": marks}, "spec": {"replicas": 0}} if replicas else None


def _scale_back(deployment: Object) -> Object | None:
    held = annotations(deployment).get(_REPLICAS, "")
    if not held.isdecimal():
        return None
    ours = [_REPLICAS, SKIP_DRAIN] if annotations(deployment).get(SKIP_DRAIN) == _ASLEEP else [_REPLICAS]
    return {"metadata": {"annotations": dict.fromkeys(ours)}, "spec": {"replicas": int(held[:9])}}
