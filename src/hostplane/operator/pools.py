"""Spare control planes. A spare is a cluster's namespace that is bound to its pool, and a claim moves that binding."""

import asyncio
import secrets
import time
from collections import defaultdict
from contextlib import suppress

from hostplane.api import validation
from hostplane.api.cluster import Spec
from hostplane.api.pool import POOL, fits, template_of
from hostplane.components.record import Record
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.applier import digest
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting, labels
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import run_all, settle
from hostplane.operator import admission, binding, running
from hostplane.operator.context import Context, Pass
from hostplane.operator.retiring import retire
from hostplane.operator.status import Findings, next_status, reason_of
from hostplane.runtimes.runtime import READY, BlockedError, Health, Hosted, id_of

SPARE = "hostplane.dev/spare"  # its value is a digest of the template that the spare was made from
_FINALIZER = "hostplane.dev/pool"
_REFILL_DELAY = 1  # seconds in which a claimed cluster's first requests have the processor to themselves
_RECHECK = 600


class Pools:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.pools = Informer(context.client, POOL, period=120)
        self.queue = Queue("pools", self._reconcile, workers=4)
        self._ready: dict[str, Record] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._claimed_at = 0.0
        self.pools.on_touch(lambda pool: self.queue.add(pool["metadata"]["name"]))

    async def run(self) -> None:
        await run_all(self.pools.run(), self.queue.run())

    async def claim(self, resource: Object, spec: Spec) -> None:
        """Bind the spare that is most like `spec` to `resource`, if any fits."""
        context = self._context
        version = validation.check(spec, "", context.runtime.preferred_versions())
        fitting = [name for name, each in self._ready.items() if each.version == version and fits(each.spec, spec)]
        if not fitting:
            return
        name = min(fitting, key=lambda each: _differences(self._ready[each].spec, spec))
        del self._ready[name]  # before anything is awaited, so that no other claim can choose it
        self._claimed_at = time.monotonic()
        async with self._locks[name]:
            self._ready.pop(name, None)
            if namespace := self._spare(name):
                marks = binding.marks(resource) | {"resourceVersion": namespace["metadata"]["resourceVersion"]}
                marks["labels"][SPARE] = None
                patched = await context.client.patch(kinds.NAMESPACE, Key("", name), {"metadata": marks})
                context.bindings.namespaces.remember(patched)
        self._locks.pop(name, None)

    async def _reconcile(self, name: str) -> float | None:
        context, pool = self._context, self.pools.get(name)
        if pool is None:
            return None
        await context.bindings.namespaces.ready()
        await context.applier.ready()
        if is_deleting(pool):
            if not await self._retire(context.bindings.all_of(pool)):
                await context.client.set_finalizer(pool, _FINALIZER, present=False)
            return None
        pool = self.pools.remember(await context.client.set_finalizer(pool, _FINALIZER, present=True))
        findings = Findings()
        try:
            wait = await self._fill(pool, findings)
        except InputError as error:
            findings.block(reason_of(error), str(error))
            wait = None
        status = next_status(pool, findings, findings.verdict() or READY)
        if status != pool.get("status"):
            self.pools.remember(await context.client.replace(pool | {"status": status}, "status"))
        return wait

    async def _fill(self, pool: Object, findings: Findings) -> float:
        context, size, spec = self._context, dig(pool, "spec", "size", default=0), template_of(pool)
        context.runtime.check(spec)
        mark = digest([spec, validation.check(spec, "", context.runtime.preferred_versions())])
        spares = [each["metadata"]["name"] for each in context.bindings.all_of(pool) if _is_fresh(each, mark)]
        spares = sorted(spares, key=lambda name: name not in self._ready)[:size]
        leaving = await self._retire(
            [each for each in context.bindings.all_of(pool) if Key.of(each).name not in spares]
        )
        pause = self._claimed_at + _REFILL_DELAY - time.monotonic()
        while pause <= 0 and len(spares) < size:
            name = binding.namespace_name(secrets.token_hex())
            spares.append(Key.of(await context.bindings.create(name, pool, {SPARE: mark})).name)
        healths = await settle(self._keep(pool, name, spec) for name in spares)
        findings.fields["ready"] = ready = sum(name in self._ready for name in spares)
        if ready < size or leaving:
            trouble = next((each for each in healths if not each.ready and each.reason != "Starting"), None)
            findings.wait_for(trouble or Health(False, "Filling", f"{ready} of {size} spares are ready"))
        return pause if pause > 0 else _RECHECK

    async def _keep(self, pool: Object, name: str, spec: Spec) -> Health:
        """A spare only runs: it has no kubeconfig, so nobody has held its credentials when it is claimed."""
        context = self._context
        async with self._locks[name]:
            if (namespace := self._spare(name)) is None:
                return READY
            try:
                record = admission.accept(
                    context.records.load(name), spec, id_of(name), context.runtime.preferred_versions()
                )
                state = await running.run(Pass(context, pool, Hosted(namespace, record), Findings()))
            except BlockedError as blocked:
                return Health(False, blocked.reason, str(blocked))
            if state.settled:
                self._ready[name] = record
            else:
                self._ready.pop(name, None)
            return next((each for each in state.health.values() if not each.ready), READY)

    async def _retire(self, namespaces: list[Object]) -> bool:
        """Whether any is still going."""
        for name in (Key.of(each).name for each in namespaces):
            async with self._locks[name]:
                self._ready.pop(name, None)
                if (namespace := self._context.bindings.namespaces.get(name)) and SPARE in labels(namespace):
                    with suppress(BlockedError):
                        await retire(self._context, namespace)
            self._locks.pop(name, None)
        return any(not is_deleting(each) for each in namespaces)

    def _spare(self, name: str) -> Object | None:
        namespace = self._context.bindings.namespaces.get(name)
        return namespace if namespace and SPARE in labels(namespace) and not is_deleting(namespace) else None


def _is_fresh(namespace: Object, mark: str) -> bool:
    return labels(namespace).get(SPARE) == mark and not is_deleting(namespace)


def _differences(one: Spec, other: Spec) -> int:
    return sum(getattr(one, field) != getattr(other, field) for field in Spec.__struct_fields__)
