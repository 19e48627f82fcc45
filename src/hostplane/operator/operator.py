"""Wiring: which change starts a pass over which cluster."""

from hostplane.api.cluster import HCP
from hostplane.kube import kinds
from hostplane.kube.applier import Applier
from hostplane.kube.client import Client
from hostplane.kube.events import Recorder
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, labels
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import alongside
from hostplane.operator import binding, clusters, metrics
from hostplane.operator.context import Context
from hostplane.operator.inputs import Inputs
from hostplane.operator.pools import SPARE, Pools
from hostplane.operator.records import Records
from hostplane.operator.tenants import Tenants
from hostplane.runtimes.runtime import NAMESPACE_PREFIX, Runtime

_WORKERS = 32


class Operator:
    def __init__(self, client: Client, runtime: Runtime, applier: Applier | None = None) -> None:
        applier = applier or Applier(client, [kinds.SECRET])
        self.context = context = Context(
            client=client,
            runtime=runtime,
            applier=applier,
            events=Recorder(client, "hostplane"),
            resources=Informer(client, HCP),
            bindings=binding.Bindings(client),
            records=Records(applier),
            inputs=Inputs(client, lambda key: self._queue.add(key)),
            tenants=Tenants(),
        )
        self._queue: Queue[Key] = Queue("clusters", self._reconcile, workers=_WORKERS)
        self._unchecked: set[Key] | None = None
        runtime.on_change = self._wake
        context.tenants.listeners.append(self._wake)
        self._pools = Pools(context)
        self._clusters = clusters.Clusters(context, self._pools)
        applier.on_drift = lambda owner: self._wake(owner.partition(".")[0])
        context.resources.on_touch(lambda resource: self._queue.add(Key.of(resource)))
        context.bindings.namespaces.on_touch(self._wake_holder)

    def problems(self) -> list[str | None]:
        context = self.context
        caches = [
            context.resources.problem,
            context.bindings.namespaces.problem,
            context.applier.problem,
            self._pools.pools.problem,
        ]
        starting = None if self._unchecked == set() else "some statuses date from before this operator started"
        return [*caches, *context.runtime.problems(), starting]

    async def run(self) -> None:
        """Until cancelled."""
        context = self.context
        caches = [context.resources.run(), context.bindings.namespaces.run(), context.applier.run()]
        workers = [context.runtime.run(), context.tenants.run(), context.events.run(), self._pools.run()]
        try:
            async with alongside(*caches, *workers, *(step.run() for step in self._clusters.steps)):
                await context.resources.synced.wait()
                self._unchecked = set(map(Key.of, context.resources.values()))
                with metrics.reporting(context.resources):
                    await self._queue.run()
        finally:
            context.inputs.close()

    async def _reconcile(self, key: Key) -> float | None:
        try:
            return await self._clusters.reconcile(key)
        finally:
            if self._unchecked:
                self._unchecked.discard(key)

    def _wake(self, cluster_id: str) -> None:
        if namespace := self.context.bindings.namespaces.get(NAMESPACE_PREFIX + cluster_id):
            self._wake_holder(namespace)

    def _wake_holder(self, namespace: Object) -> None:
        key = binding.resource_key(namespace)
        if SPARE in labels(namespace):
            self._pools.queue.add(key.name)
        else:
            self._queue.add(key)
