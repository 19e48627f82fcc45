"""Writing every Secret again under the current encryption key, after which the older ones can go."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client, NotFoundError, decode
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key
from hostplane.kube.tasks import settle
from hostplane.operator.context import Pass

_RETRY_SECONDS = 2
_PAGE_SIZE = 16
_PAGE_BYTES = _PAGE_SIZE * 2 * 2**20  # a Secret can be nearly 2 MiB as JSON


class Reencryption:
    """It runs in the background. If the operator is killed, the next one starts it over."""

    def __init__(self, finished: Callable[[str], None]) -> None:
        self._finished = finished
        self._jobs: dict[str, asyncio.Task[None]] = {}

    def progress(self, current: Pass, config: Config) -> str | None:
        """None once it is done, and until then what there is to tell."""
        cluster_id = current.cluster.id
        if (job := self._jobs.get(cluster_id)) is None:
            job = self._jobs[cluster_id] = asyncio.create_task(_rewrite(config))
            job.add_done_callback(lambda _: self._finished(cluster_id))
        if not job.done():
            return ""
        del self._jobs[cluster_id]
        if error := job.exception():
            raise HostplaneError(f"cannot encrypt a Secret with the new key: {error}")
        return None

    def cancel(self, cluster_id: str) -> None:
        if job := self._jobs.pop(cluster_id, None):
            job.cancel()


async def _rewrite(config: Config) -> None:
    async with Client(config, max_bytes=_PAGE_BYTES) as client:
        try:
            async for _, page in client.pages(kinds.SECRET, "", {"limit": str(_PAGE_SIZE)}):
                await settle(_touch(client, decode(kinds.SECRET, item)) for item in page)
        except HostplaneError:
            await asyncio.sleep(_RETRY_SECONDS)
            raise


async def _touch(client: Client, secret: Object) -> None:
    """An empty patch is stored if the Secret is under an older key. A token that is taken out is issued again."""
    is_token = secret.get("type") == "kubernetes.io/service-account-token" and not secret.get("immutable")
    with suppress(NotFoundError):
        await client.patch(kinds.SECRET, Key.of(secret), {"data": {"token": None}} if is_token else {})
