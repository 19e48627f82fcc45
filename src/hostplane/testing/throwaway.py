"""One cluster in a temporary home, which its supervisor deletes when this process ends, however it ends."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from hostplane import files
from hostplane.api.cluster import Spec, references
from hostplane.components import controller_manager, etcd, scheduler
from hostplane.components.component import API_SERVER
from hostplane.components.plan import Plan
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.tasks import settle
from hostplane.operator import admission
from hostplane.programs.supervision import Supervision, groups_folder
from hostplane.runtimes.processes import health, limits
from hostplane.runtimes.processes.standalone import Standalone
from hostplane.testing import preloading
from hostplane.testing.running import Cluster

_GROUP = "cluster"
_OPTIONAL = (controller_manager.NAME, scheduler.NAME)
_START_SECONDS = 300


@asynccontextmanager
async def throwaway(
    spec: Spec | None = None, *, without: Collection[str] = (), objects: Sequence[Object] = ()
) -> AsyncIterator[Cluster]:
    spec = spec or Spec()
    _check(spec, without)
    record = admission.accept(None, spec, _GROUP, limits.preferred_versions())
    home = Path(tempfile.mkdtemp(prefix="hostplane-")).resolve()
    supervision, path = Supervision(home, owner=os.getpid(), disposable=True), groups_folder(home) / _GROUP
    starting = asyncio.create_task(supervision.start())
    try:
        await asyncio.sleep(0)  # the supervisor starts while the keys are made
        _, plan, programs = await Standalone(path).prepare(record, without=without)
        assert plan.admin, "a process always has an address"
        await asyncio.shield(starting)
        await supervision.put(_GROUP, programs)
        files.write_private(home / "kubeconfig", plan.admin.kubeconfig("test").encode(), durable=False)
        try:
            await asyncio.wait_for(_until_usable(supervision, plan, objects, without), _START_SECONDS)
        except TimeoutError:
            raise HostplaneError(f"the cluster did not start in time: {await supervision.states(_GROUP)}") from None
        yield Cluster(home / "kubeconfig", plan.admin, record.version, path)
    finally:
        await asyncio.wait([starting])
        await supervision.stop()
        shutil.rmtree(home, ignore_errors=True)


def _check(spec: Spec, without: Collection[str]) -> None:
    if spec.platform.chosen() or references(spec) or spec.backup or spec.restore or spec.extensions or spec.sleep_after:
        raise InputError("platforms, backups, extensions and sleep need an operator: use `hostplane create`")
    if not set(without) <= set(_OPTIONAL):
        raise InputError(f"only {' and '.join(_OPTIONAL)} can be left out")
    limits.check(spec)


async def _until_usable(
    supervision: Supervision, plan: Plan, objects: Sequence[Object], without: Collection[str]
) -> None:
    await health.until_ready(supervision, _GROUP, etcd.NAME, API_SERVER)
    async with Client(plan.operator) as client:
        await settle(map(client.apply, plan.objects))  # once: nothing watches over them afterwards
        await health.until_ready(supervision, _GROUP)
        if controller_manager.NAME not in without:
            await waiting.until(client, kinds.SERVICE_ACCOUNT, "default", "default")
        await preloading.apply(client, objects)
