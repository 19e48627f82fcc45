"""The machine controller as a program. Every replica serves the webhook, and one runs the controllers."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from hostplane.components import machine_settings
from hostplane.components.machine_settings import KUBECONFIG, PROBE, SERVING, TOKEN_NAMESPACE, WEBHOOKS, Settings
from hostplane.kube import config
from hostplane.kube.client import Client, KubeError
from hostplane.kube.election import Election
from hostplane.kube.objects import Key
from hostplane.kube.serving import health_app, serving
from hostplane.kube.tasks import alongside, run_all
from hostplane.machines import webhook
from hostplane.machines.admission import Admission
from hostplane.machines.certificates import Approver
from hostplane.machines.deployments import Deployments
from hostplane.machines.lifecycle import Lifecycle
from hostplane.machines.provider import Context, Provider, open_provider
from hostplane.machines.sets import Sets
from hostplane.machines.world import AGENT, World

log = logging.getLogger(__name__)

_MAX_BYTES = 256 * 2**20  # per answer and per watched kind: room for 5,000 Nodes
_REQUESTS = 12  # at once: each takes a TLS connection, and each of those a third of a MiB


async def main(folder: Path) -> None:
    settings = machine_settings.load(folder)
    logging.getLogger("azure").setLevel(logging.CRITICAL)  # it logs each request, and each failure that it also raises
    async with Client(config.load(folder / KUBECONFIG), agent=AGENT, max_bytes=_MAX_BYTES, at_once=_REQUESTS) as client:
        world, readiness = World(client), _Readiness(client)
        async with open_provider(Context(folder, client, Path(settings.data), settings, world.wake)) as provider:
            app = health_app(lambda: [readiness.problem])
            app.add_subapp(settings.webhook_prefix, webhook.application(Admission(settings, provider)))
            async with serving(app, settings.bind, settings.port, webhook.reloading_context(folder / SERVING)):
                await readiness.wait()
                async with _leading(client.config) if settings.elect else nullcontext():
                    await _control(world, provider, settings)


@asynccontextmanager
async def _leading(access: config.Config) -> AsyncIterator[None]:
    """With a client of its own, so that no renewal waits behind a flood of evictions."""
    async with Client(access, agent=AGENT) as client, Election(client, Key(TOKEN_NAMESPACE, AGENT)).leading():
        yield


async def _control(world: World, provider: Provider, settings: Settings) -> None:
    lifecycle = Lifecycle(world, provider, settings)
    queues = (lifecycle.queue, Sets(world).queue, Deployments(world).queue, Approver(world).queue)
    async with alongside(world.run()):
        await world.synced()
        log.info("looking after %d Machines", len(world.machines.values()))
        await run_all(provider.run(lifecycle.machines), *(queue.run() for queue in queues))


class _Readiness:
    """Ready once the API server serves our kinds, lets us write them and calls our webhook: one dry run shows all."""

    def __init__(self, client: Client) -> None:
        self.problem: str | None = "starting"
        self._client = client

    async def wait(self) -> None:
        delay = 0.02
        while (problem := await self._try()) is not None:
            if problem != self.problem:
                log.info("waiting for the cluster: %s", problem)
            self.problem = problem
            await asyncio.sleep(delay)
            delay = min(delay * 1.1, 1)
        self.problem = None

    async def _try(self) -> str | None:
        try:
            await self._client.apply(PROBE, dry_run=True)
        except KubeError as error:
            # A failure to reach the webhook counts like its refusal, as a Service leads only to pods that are ready.
            return None if f'webhook "{WEBHOOKS}' in str(error) else str(error)
        return "the API server does not call the webhook yet"
