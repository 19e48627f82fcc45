"""Emptying the cloud of a deleted cluster's resources, while its control plane still runs.

The operator never calls a cloud. It deletes objects in the hosted cluster, and waits for the cluster's own controllers.
All progress is in that cluster, so any operator can go on from where another was killed.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from hostplane.api.machines import MACHINE, SKIP_DRAIN
from hostplane.api.platforms import Platform
from hostplane.errors import HostplaneError
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.objects import Key, annotations, is_deleting, is_true
from hostplane.kube.tasks import settle
from hostplane.operator import fence, leftovers
from hostplane.operator.context import Pass, Running
from hostplane.operator.leftovers import FORCE, Leftover
from hostplane.operator.tenants import Tenant
from hostplane.runtimes.runtime import Health

CONDITION = "CloudResourcesRemoved"

_NAMED = 3
_AT_ONCE = 8
_LOOK_AGAIN = 2  # seconds, unless the first leftover goes sooner


@dataclass
class _Found:
    """By one round."""

    count: int = 0
    first: list[Leftover] = field(default_factory=list)
    message: str = ""
    """Empty if nothing is left."""


# A round runs in the background, as a cluster may be slow or huge. It ends with its connection.
_rounds: WeakKeyDictionary[Tenant, asyncio.Task[_Found]] = WeakKeyDictionary()


def is_needed(current: Pass) -> bool:
    """Whether a cluster that is being deleted must still run, so that its cloud resources can be removed."""
    record, resource = current.cluster.record, current.resource
    settled = annotations(resource).get(FORCE) == "true" or is_true(resource, CONDITION)
    platform = record.spec.platform
    at_rest = record.sleep == "asleep" and platform.local is not None  # all that is left of its machines is in its data
    return bool(platform.chosen()) and record.etcd_formed and not settled and not at_rest


async def advance(current: Pass, running: Running) -> None:
    """Called in each such pass, until `is_needed` is false."""
    findings, tenant = current.findings, running.tenant
    unwell = [each.message for each in running.health.values() if not each.ready and each.message]
    if tenant is None:
        _report(current, ["its cloud resources cannot be removed until its API server runs", *unwell])
        return
    found = None
    if task := _rounds.get(tenant):
        if not task.done():
            findings.components, findings.later_blockers, findings.undecided = None, [], True  # the status stays
            return
        found = _rounds.pop(tenant).result()
        if not found.message:
            findings.conditions[CONDITION] = Health(True, "Removed")
            current.waits.append(0)
            return
        _report(current, [found.message, *unwell])
    context, cluster = current.context, current.cluster
    _rounds[tenant] = task = asyncio.create_task(_round(tenant.client, cluster.record.spec.platform, found))
    task.add_done_callback(lambda _: context.wake(cluster.id))


def _report(current: Pass, causes: list[str]) -> None:
    message = "; ".join(causes)
    current.findings.block("Deleting", message)
    current.findings.conditions[CONDITION] = Health(False, "Waiting", message)


async def _round(client: Client, platform: Platform, before: _Found | None) -> _Found:
    try:
        if before:
            await _pause(client, before)
        if not before or not before.count:
            await fence.put_up(client)
        found = await _sweep(client, platform)
        if found.count:
            named = [await leftovers.explain(client, each) for each in found.first]
            more = [f"{found.count - len(named)} more"] if found.count > len(named) else []
            found.message = f"waiting for the removal of {'; and of '.join([*named, *more])}"
    except HostplaneError as error:
        return _Found(message=f"cannot remove its cloud resources: {error}")
    return found


async def _pause(client: Client, before: _Found) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_LOOK_AGAIN):
            if not before.first:
                await asyncio.Event().wait()
            kind, key = before.first[0][:2]
            await asyncio.gather(waiting.until_gone(client, kind, key.name, key.namespace), asyncio.sleep(0.1))


async def _sweep(client: Client, platform: Platform) -> _Found:
    """Start the removal of the first kind of thing that is left."""
    found = _Found()
    for stage in leftovers.IN_ORDER:
        if stage is leftovers.routes and platform.azure and platform.azure.route_table_id:
            await _delete_nodes(client)
        batch = []
        async for leftover in stage(client, platform):
            batch.append(leftover)
            if len(batch) == _AT_ONCE:
                await settle(_remove(client, each) for each in batch)
                batch.clear()
            found.count += 1
            if found.count <= _NAMED:
                found.first.append(leftover)
        await settle(_remove(client, each) for each in batch)
        if found.count:
            break
    return found


async def _remove(client: Client, leftover: Leftover) -> None:
    kind, key = leftover.kind, leftover.key
    if kind is MACHINE and not leftover.skips_drain:  # no disruption budget can be kept now
        with suppress(NotFoundError):
            await client.patch(kind, key, {"metadata": {"annotations": {SKIP_DRAIN: "the cluster is being deleted"}}})
    if kind in (MACHINE, kinds.SERVICE) and not leftover.deleting:
        await client.delete(kind, key.name, key.namespace)


async def _delete_nodes(client: Client) -> None:
    """Those that joined by hand. A Node's route goes with it."""
    async for node in leftovers.each(client, kinds.NODE):
        if not is_deleting(node):
            await client.delete(kinds.NODE, Key.of(node).name)
