"""The embedded management cluster: the usual components and the operator, under the home's supervisor."""

import asyncio
import sys
import time

import msgspec

from hostplane import files
from hostplane.api import versions
from hostplane.api.cluster import Spec
from hostplane.components import etcd, scheduler
from hostplane.components.component import API_SERVER
from hostplane.components.record import Record
from hostplane.errors import InputError
from hostplane.kube.applier import digest
from hostplane.management.home import MANAGEMENT, OPERATOR, Home
from hostplane.programs import catalog
from hostplane.programs.program import Probe, Program
from hostplane.runtimes.processes import health, limits
from hostplane.runtimes.processes.standalone import Standalone


async def start(home: Home, progress: catalog.Progress | None = None, version: str = "") -> None:
    """Bring it up, or up to date, and wait for the operator. A new one gets `version`, to spare a second download."""
    try:
        files.private_folder(home.path).chmod(0o700)
    except OSError as error:
        raise InputError(f"cannot use {home.path} as HOSTPLANE_HOME: {error.strerror}") from None
    async with files.locked(home.lock):
        await _put(home, progress, version)
        await health.until_ready(home.supervision, MANAGEMENT, etcd.NAME, API_SERVER, OPERATOR)
        files.write_private(home.started_with, msgspec.json.encode(home.settings()), durable=False)


async def renew_certificates(home: Home) -> None:
    """Until cancelled, in the operator. Its own certificate is among them, so it is restarted."""
    while record := Standalone(home.group(MANAGEMENT)).load():
        if record.keys.next_renewal() <= time.time():
            await _put(home, None, "")
        await asyncio.sleep(3600)


async def _put(home: Home, progress: catalog.Progress | None, version: str) -> None:
    cluster = Standalone(home.group(MANAGEMENT))
    version = versions.resolve(version, preferred=limits.preferred_versions())
    record = cluster.load() or Record(infra_id=MANAGEMENT, spec=Spec(), version=version)
    # It has no nodes, so it needs no scheduler.
    site, plan, programs = await cluster.prepare(
        record, without=[scheduler.NAME], more_ports=[OPERATOR], progress=progress
    )
    assert plan.admin, "a process always has an address"
    files.write_private(home.kubeconfig, plan.admin.kubeconfig("hostplane-management").encode())
    command = [sys.executable, "-Pm", "hostplane.management.embedded_operator", str(site.ports[OPERATOR])]
    operator = Program(
        name=OPERATOR,
        fingerprint=digest([command, home.settings(), plan.admin.certificate]),
        command=command,
        env=home.settings(),
        probe=Probe(site.ports[OPERATOR], ready="/readyz", live="/livez"),
    )
    await home.supervision.put(MANAGEMENT, [*programs, operator])
