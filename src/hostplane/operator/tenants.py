"""The operator's connections into hosted clusters. They have a queue of their own, as any of them may hang."""

import asyncio
from collections.abc import AsyncIterator, Callable

from hostplane.components import inside
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client, decode
from hostplane.kube.config import Config
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import is_true
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import run_all
from hostplane.runtimes.runtime import READY, Health

MAX_BYTES = 4 * 2**20  # per answer and per watched kind: the cluster's administrator decides what they hold
_WORKERS = 256


class Tenant:
    def __init__(self, config: Config, wake: Callable[[], None]) -> None:
        self.client = Client(config, timeout=15, max_bytes=MAX_BYTES)
        self.objects: list[Object] = []
        self.health: Health | None = None
        """None until `objects` have been tried."""
        self._applier = inside.applier(self.client)
        self._applier.on_drift = lambda _: wake()
        self._account = Informer(
            self.client, kinds.SERVICE_ACCOUNT, "default", fields="metadata.name=default", period=300
        )
        self._account.on_touch(lambda _: wake())
        self._task = asyncio.create_task(run_all(self._applier.run(), self._account.run()))

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        await self.client.close()

    async def each(self, kind: Kind, namespace: str = "", *, labels: str = "") -> AsyncIterator[Object]:
        """In pages that stay under the limit on an answer."""
        async for _, page in self.client.pages(kind, namespace, {"labelSelector": labels, "limit": "50"}):
            for item in page:
                yield decode(kind, item)

    async def sync(self, objects: list[Object]) -> Health:
        await self._applier.ready()
        await self._applier.sync(inside.OWNER, objects)
        await self._account.ready()
        for name in (obj["metadata"]["name"] for obj in objects if obj["kind"] == kinds.CRD.name):
            if not is_true(self._applier.get(kinds.CRD, name) or {}, "Established"):
                return Health(False, "Starting", f"the CRD {name} is not served yet")
        if not self._account.values():
            return Health(False, "Starting", "kube-controller-manager has not made the default ServiceAccount yet")
        return READY


class Tenants:
    def __init__(self) -> None:
        self.listeners: list[Callable[[str], None]] = []
        """Each gets the id of a cluster whose connection, or whose health inside, has changed."""
        self._tenants: dict[str, Tenant] = {}
        self._queue = Queue("hosted-objects", self._reconcile, workers=_WORKERS, max_backoff=10)

    def get(self, cluster_id: str) -> Tenant | None:
        return self._tenants.get(cluster_id)

    async def run(self) -> None:
        """Until cancelled."""
        try:
            await self._queue.run()
        finally:
            await asyncio.gather(*map(self.disconnect, list(self._tenants)))

    async def keep(self, cluster_id: str, config: Config, objects: list[Object]) -> Tenant:
        tenant = self._tenants.get(cluster_id)
        if tenant is None or tenant.client.config != config:
            await self.disconnect(cluster_id)
            tenant = self._tenants[cluster_id] = Tenant(config, lambda: self._queue.add(cluster_id))
        if tenant.objects != objects:
            tenant.objects, tenant.health = objects, None
            self._queue.add(cluster_id)
        return tenant

    async def disconnect(self, cluster_id: str) -> None:
        if tenant := self._tenants.pop(cluster_id, None):
            self._changed(cluster_id)
            await tenant.close()

    async def _reconcile(self, cluster_id: str) -> None:
        if (tenant := self._tenants.get(cluster_id)) is None:
            return
        objects = tenant.objects
        try:
            self._report(cluster_id, tenant, objects, await tenant.sync(objects))
        except HostplaneError as error:
            self._report(cluster_id, tenant, objects, Health(False, "ObjectsNotApplied", str(error)))
            raise

    def _report(self, cluster_id: str, tenant: Tenant, objects: list[Object], health: Health) -> None:
        if tenant.objects is objects and tenant.health != health:
            tenant.health = health
            self._changed(cluster_id)

    def _changed(self, cluster_id: str) -> None:
        for listener in self.listeners:
            listener(cluster_id)
