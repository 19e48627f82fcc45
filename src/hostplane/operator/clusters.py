"""One pass over a HostedControlPlane."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from hostplane.api import reasons
from hostplane.api.cluster import spec_of
from hostplane.components import plan
from hostplane.components.record import Record
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.client import ConflictError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, condition, dig, is_deleting, is_true, timestamp
from hostplane.operator import (
    access,
    admission,
    backups,
    cloud_access,
    cloud_cleanup,
    etcd_care,
    etcd_members,
    expiry,
    extensions,
    machine_admission,
    rotation,
    running,
    sleep,
    upgrades,
)
from hostplane.operator.context import Context, Pass, Running, Step
from hostplane.operator.leftovers import FORCE
from hostplane.operator.pools import Pools
from hostplane.operator.retiring import retire
from hostplane.operator.status import Findings, next_status, reason_of
from hostplane.runtimes.runtime import BlockedError, Health, Hosted, id_of

STEPS: list[type[Step]] = [
    cloud_access.CloudAccess,
    expiry.Expiry,
    upgrades.Upgrades,
    rotation.Rotations,
    sleep.Sleep,
    backups.Backups,
    etcd_members.EtcdMembers,
    etcd_care.EtcdCare,
    extensions.Extensions,
    machine_admission.MachineAdmission,
]

FINALIZER = "hostplane.dev/cluster"
_LONGEST_WAIT = 600  # timers stand still while a laptop sleeps, but certificates age


class Clusters:
    def __init__(self, context: Context, pools: Pools) -> None:
        self._context, self._pools = context, pools
        self.steps = [step(context) for step in STEPS]

    async def reconcile(self, key: Key) -> float | None:
        context = self._context
        resource = context.resources.get(key.name, key.namespace)
        if resource is None or (is_deleting(resource) and FINALIZER not in resource["metadata"].get("finalizers", [])):
            context.inputs.forget(key)
            return None
        resource = context.resources.remember(await context.client.set_finalizer(resource, FINALIZER, present=True))
        findings, wait = Findings(), None
        try:
            await context.bindings.namespaces.ready()
            await context.applier.ready()
            wait = await (self._delete if is_deleting(resource) else self._keep)(resource, findings)
        except (BlockedError, InputError) as error:
            findings.block(reason_of(error), str(error))
        except ConflictError:
            raise
        except (HostplaneError, OSError) as error:
            findings.block(reason_of(error), str(error))
            await self._report(resource, findings)
            raise
        await self._report(resource, findings)
        return wait

    async def _keep(self, resource: Object, findings: Findings) -> float:
        context = self._context
        if dig(resource, "spec", "paused"):
            if namespace := context.bindings.of(resource):
                await context.tenants.disconnect(cluster_id := id_of(namespace["metadata"]["name"]))
                for step in self.steps:
                    await step.pause(cluster_id)
            findings.fields["observedInputs"] = None
            raise BlockedError(reasons.PAUSED, "spec.paused is true, so hostplane neither changes nor checks it")
        if context.bindings.of(resource) is None and not dig(resource, "status", "version"):
            context.runtime.check(spec := spec_of(resource))
            await self._pools.claim(resource, spec)
        namespace = await context.bindings.bind(resource)
        cluster = Hosted(namespace, await self._record(resource, namespace["metadata"]["name"], findings))
        findings.fields |= {"namespace": cluster.namespace_name, "infraID": cluster.record.infra_id}
        current = Pass(context, resource, cluster, findings, waits=[_LONGEST_WAIT])
        for step in self.steps:
            await step.before(current)
        state = await running.run(current)
        await _observe(current, state)
        for step in self.steps:
            await step.after(current, state)
        await context.records.save(cluster, state.site)
        return min(cluster.record.keys.next_renewal() - time.time(), *current.waits)

    async def _delete(self, resource: Object, findings: Findings) -> float | None:
        """In one order: the cloud's resources, while the cluster still runs; then its programs; then its data."""
        context = self._context
        for namespace in context.bindings.all_of(resource):
            name = namespace["metadata"]["name"]
            if not is_deleting(namespace) and (held := self._last_record(resource, name)):
                current = Pass(context, resource, Hosted(namespace, held), findings, waits=[_LONGEST_WAIT])
                if cloud_cleanup.is_needed(current):
                    return await self._clean_cloud(current)
            for step in self.steps:
                await step.forget(id_of(name))
            await retire(context, namespace)
        await context.client.set_finalizer(resource, FINALIZER, present=False)
        findings.undecided = True  # there is no status left to write
        return None

    async def _clean_cloud(self, current: Pass) -> float:
        record, key = current.cluster.record, Key.of(current.resource)
        record.inputs = await self._context.inputs.copy(key, record.spec, record.inputs)  # credentials can be mended
        state = await running.run(current)
        current.findings.components = state.health
        current.findings.wait_for(Health(False, "Deleting", "removing its cloud resources"))
        await cloud_cleanup.advance(current, state)
        await self._context.records.save(current.cluster, state.site)
        return min(current.waits)

    def _last_record(self, resource: Object, namespace: str) -> Record | None:
        """One that is lost stops a deletion only where that would orphan something in a cloud."""
        with suppress(BlockedError):
            if held := self._context.records.load(namespace):
                return held
        settled = annotations(resource).get(FORCE) == "true" or is_true(resource, cloud_cleanup.CONDITION)
        if dig(resource, "spec", "platform") and dig(resource, "status", "version") and not settled:
            message = "without its keys, its cloud resources cannot be removed; `delete --force` leaves them behind"
            raise BlockedError(reasons.RECORD_LOST, message)
        return None

    async def _record(self, resource: Object, namespace: str, findings: Findings) -> Record:
        """The record with the resource's spec in it, or with the last good spec if that is refused."""
        context = self._context
        held = context.records.load(namespace)
        if held is None and dig(resource, "status", "version"):
            message = f"the Secret with this cluster's keys is gone from {namespace}; new keys could not open its data"
            raise BlockedError(reasons.RECORD_LOST, message)
        try:
            spec = spec_of(resource)
            context.runtime.check(spec)
            record = admission.accept(held, spec, id_of(namespace), context.runtime.preferred_versions())
            record.inputs = await context.inputs.copy(Key.of(resource), spec, record.inputs)
            plan.check(record)
        except (InputError, BlockedError) as error:
            if held is None:
                raise
            findings.block(reason_of(error), str(error))
            return held
        finally:
            findings.fields["observedInputs"] = context.inputs.versions(Key.of(resource)) or None
        return record

    async def _report(self, resource: Object, findings: Findings) -> None:
        if (verdict := findings.verdict()) is None:
            return
        context, before, status = self._context, resource.get("status", {}), next_status(resource, findings, verdict)
        if status == before:
            return
        context.resources.remember(await context.client.replace(resource | {"status": status}, "status"))
        if verdict.reason not in (condition(resource, "Ready").get("reason"), "Starting"):
            announce = context.events.warning if verdict.reason in reasons.NEEDS_USER else context.events.normal
            announce(resource, verdict.reason, verdict.message or "the cluster is ready")


async def _observe(current: Pass, state: Running) -> None:
    context, record, findings = current.context, current.cluster.record, current.findings
    findings.components = state.health
    findings.fields |= {
        "version": record.version,
        "certificatesExpire": timestamp(datetime.fromtimestamp(record.keys.first_expiry(), UTC)),
    }
    if admin := state.plan.admin:
        name = await access.publish(context.client, context.applier, current.resource, current.cluster, admin)
        findings.fields |= {"endpoint": admin.server, "kubeconfig": {"name": name}}
    else:
        findings.wait_for(Health(False, "NoAddress", f"its {record.spec.expose.type} Service has no address yet"))
    if state.tenant and state.tenant.health:
        findings.wait_for(state.tenant.health)
    else:
        findings.undecided = True
