"""One run of `helm upgrade --install`, which stops between rendering and applying for us to see the manifest."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from hostplane import documents
from hostplane.extensions import helm_yaml
from hostplane.extensions.failures import InvalidError
from hostplane.extensions.marks import Release
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.programs import catalog, helm

RENDER_SECONDS = 20
HOOK_SECONDS = 300
RUN_SECONDS = 900
_FLAGS = (
    "--install",
    "--reset-values",
    "--skip-crds",  # Helm would neither upgrade nor remove them, and would write over those of others
    "--server-side=true",
    "--force-conflicts",
    "--disable-openapi-validation",  # over half of Helm's CPU, only to learn that the API server does the checking
    "--history-max=2",
    "--hide-notes",
    "--post-renderer=relay",
    f"--timeout={HOOK_SECONDS}s",
)
_PASSING = ("cluster unreachable", "dial tcp", "connection re", "could not get", "query: failed", "is forbidden")

Review = Callable[[list[Object]], Awaitable[list[Object]]]
"""Gets what was rendered and returns what is to be applied. If it raises, nothing is."""


class Upgrades:
    def __init__(self) -> None:
        # Rendering is bound by the CPU, and has a time limit. Waiting for a hook is not, and holds up nobody.
        self._rendering = asyncio.Semaphore(4)

    async def run(self, config: Config, release: Release, chart: bytes, values: Object, review: Review) -> None:
        await catalog.ensure(["helm"])
        with tempfile.TemporaryDirectory(prefix="hostplane-") as name:
            folder = Path(name)
            (folder / "chart.tgz").write_bytes(chart)
            called: asyncio.Future[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Future()
            server = await asyncio.start_unix_server(lambda *ends: called.set_result(ends), _plug_in(folder))
            command = ("upgrade", release.name, str(folder / "chart.tgz"), f"--namespace={release.namespace}", *_FLAGS)
            access = config.kubeconfig("target")
            with closing(server):
                await self._rendering.acquire()
                running = asyncio.create_task(
                    helm.run(*command, kubeconfig=access, values=values, timeout=RUN_SECONDS, plugins=folder)
                )
                try:
                    await self._answer(running, called, review)
                    await running
                finally:
                    await _stop(running)

    async def _answer(
        self,
        running: asyncio.Task[str],
        called: asyncio.Future[tuple[asyncio.StreamReader, asyncio.StreamWriter]],
        review: Review,
    ) -> None:
        try:
            either: list[asyncio.Future[Any]] = [running, called]
            await asyncio.wait(either, timeout=RENDER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._rendering.release()
        if not called.done():
            raise _unrendered(running)
        reader, writer = called.result()
        with closing(writer):
            try:
                manifest = await reader.readexactly(helm_yaml.MAX_BYTES + 1)
            except asyncio.IncompleteReadError as ended:
                manifest = ended.partial
            objects = await review(await asyncio.to_thread(helm_yaml.load, manifest))
            writer.write(await asyncio.to_thread(helm_yaml.dump, objects))


def _plug_in(folder: Path) -> str:
    """Make the relay a plugin in `folder`, where nobody else may go. Returns the address that it will call."""
    relay, address = Path(__file__).with_name("relay.py"), os.fspath(folder / "socket")
    command = {"command": sys.executable, "args": ["-I", "-S", str(relay), address]}
    plugin = {"apiVersion": "v1", "name": "relay", "version": "1.0.0", "type": "postrenderer/v1"}
    plugin |= {"runtime": "subprocess"}
    (folder / "relay").mkdir()
    (folder / "relay/plugin.yaml").write_text(
        documents.dump({**plugin, "runtimeConfig": {"platformCommand": [command]}})
    )
    return address


def _unrendered(running: asyncio.Task[str]) -> BaseException:
    if not running.done():
        return InvalidError(f"the chart did not render within {RENDER_SECONDS}s", passing=True)
    error = running.exception() or helm.HelmError("helm did not call its post-renderer")
    if not isinstance(error, helm.HelmError) or any(sign in str(error) for sign in _PASSING):
        return error
    if "out of memory" in str(error) or "cannot allocate memory" in str(error):
        return InvalidError("the chart needs more memory to render than helm may use")
    return InvalidError(str(error))


async def _stop(running: asyncio.Task[str]) -> None:
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
