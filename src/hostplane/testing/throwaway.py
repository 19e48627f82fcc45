"""One cluster in a temporary home, which its supervisor deletes when this process ends, however it ends."""

import os
import tempfile
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from hostplane import files
from hostplane.api.cluster import Spec
from hostplane.components import controller_manager, etcd, inside
from hostplane.components.component import API_SERVER
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.tasks import alongside
from hostplane.operator import admission
from hostplane.programs.supervision import Supervision, groups_folder
from hostplane.runtimes.processes import health, limits
from hostplane.runtimes.processes.standalone import Standalone

_GROUP = "cluster"


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Path
    """An administrator's."""
    config: Config
    version: str
    folder: Path
    """Each component's files, data and log are in a folder of its name under this one."""


@asynccontextmanager
async def throwaway(spec: Spec | None = None, *, without: Collection[str] = ()) -> AsyncIterator[Cluster]:
    """`without` names components to leave out, such as kube-scheduler."""
    spec = spec or Spec()
    limits.check(spec)
    record = admission.accept(None, spec, _GROUP, limits.preferred_versions())
    home = Path(tempfile.mkdtemp(prefix="hostplane-")).resolve()
    supervision, path = Supervision(home, owner=os.getpid(), disposable=True), groups_folder(home) / _GROUP
    try:
        await supervision.start()
        _, plan, programs = await Standalone(path).prepare(record, without=without)
        assert plan.admin, "a process always has an address"
        await supervision.put(_GROUP, programs)
        files.write_private(home / "kubeconfig", plan.admin.kubeconfig("test").encode(), durable=False)
        await health.until_ready(supervision, _GROUP, etcd.NAME, API_SERVER)
        async with Client(plan.operator) as client:
            applier = inside.applier(client)
            async with alongside(applier.run()):
                await applier.apply(inside.OWNER, plan.objects)
            await health.until_ready(supervision, _GROUP)
            if controller_manager.NAME not in without:
                await waiting.until(client, kinds.SERVICE_ACCOUNT, "default", "default")
        yield Cluster(home / "kubeconfig", plan.admin, record.version, path)
    finally:
        await supervision.stop()
