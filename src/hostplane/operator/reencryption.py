"""Writing every Secret again under the current encryption key, after which the older ones can go."""

import asyncio
from contextlib import suppress

from hostplane.components.apiserver import ENCRYPTION_KEY
from hostplane.kube import kinds
from hostplane.kube.client import Client, NotFoundError, decode
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key
from hostplane.kube.tasks import settle
from hostplane.operator.context import Context, Pass, Running, Step
from hostplane.runtimes.runtime import Health

_PAGE_SIZE = 16
_PAGE_BYTES = _PAGE_SIZE * 2 * 2**20  # a Secret can be nearly 2 MiB as JSON


class Reencryption(Step):
    """A rotation leaves an older key behind, and so does a clone. If the operator is killed, it starts over."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._jobs: dict[str, tuple[str, asyncio.Task[None]]] = {}

    async def after(self, current: Pass, running: Running) -> None:
        cluster_id, record = current.cluster.id, current.cluster.record
        keys = record.keys.symmetric(ENCRYPTION_KEY)
        due = len(keys) > 1 and (record.rotation is None or record.rotation.step == "secrets")
        if not (due and running.settled and running.tenant):
            await self.forget(cluster_id)
            return
        if self._jobs.get(cluster_id, ("",))[0] != keys[0]:
            await self.forget(cluster_id)
            task = asyncio.create_task(_rewrite(running.tenant.client.config))
            task.add_done_callback(lambda _: self.context.wake(cluster_id))
            self._jobs[cluster_id] = keys[0], task
        if (task := self._jobs[cluster_id][1]).done():
            del self._jobs[cluster_id]
            if error := task.exception():
                current.findings.wait_for(Health(False, "SecretsNotRewritten", str(error)))
                current.waits.append(10)
            else:
                del keys[1:]

    async def forget(self, cluster_id: str) -> None:
        if job := self._jobs.pop(cluster_id, None):
            job[1].cancel()


async def _rewrite(config: Config) -> None:
    async with Client(config, max_bytes=_PAGE_BYTES) as client:
        async for _, page in client.pages(kinds.SECRET, "", {"limit": str(_PAGE_SIZE)}):
            await settle(_touch(client, decode(kinds.SECRET, item)) for item in page)


async def _touch(client: Client, secret: Object) -> None:
    """An empty patch is stored if the Secret is under an older key. A token that is taken out is issued again."""
    is_token = secret.get("type") == "kubernetes.io/service-account-token" and not secret.get("immutable")
    with suppress(NotFoundError):
        await client.patch(kinds.SECRET, Key.of(secret), {"data": {"token": None}} if is_token else {})
