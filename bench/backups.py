"""`backup` beside `etcdctl snapshot save`, and `clone` beside `create`, for an empty cluster and a full one."""

import asyncio
import os
import subprocess
from functools import partial
from pathlib import Path

from bench.homes import new_home
from bench.report import median, seconds
from hostplane.components import etcd
from hostplane.kube import kinds
from hostplane.management.home import MANAGEMENT, OPERATOR
from hostplane.operator import records
from hostplane.programs import catalog

OBJECTS, RUNS, WRITERS = 20_000, 3, 16


async def run(report, options):
    async with new_home() as hostplane:
        await hostplane("create", "source")
        create = await median(partial(_made, hostplane, "create"), RUNS)
        await _measure(report, hostplane, "empty", create)
        count = OBJECTS * (10 if options.large else 1)
        async with hostplane.client("source") as client:
            await asyncio.gather(*(_fill(client, range(first, count, WRITERS)) for first in range(WRITERS)))
        await _measure(report, hostplane, f"{count:,} objects", create)


async def _measure(report, hostplane, size, create):
    snapshot = await median(partial(_snapshot, hostplane), RUNS)
    file = hostplane.home / "source.backup"
    backup = await median(lambda: seconds(hostplane("backup", "source", "-o", file)), RUNS)
    report.add(f"`backup`, {size}", backup, baseline=snapshot, against="etcdctl", at_most=1.5 * snapshot + 0.5)
    clone = await median(partial(_made, hostplane, "clone", "source"), RUNS)
    report.add(f"`clone`, {size}", clone, baseline=create, against="`create`", ratio_at_most=1.5)
    restore = await _made(hostplane, "create", "--from-backup", file)
    report.add(f"`create --from-backup`, {size}", restore, baseline=create, against="`create`")
    report.add(f"The operator's peak memory after `clone`, {size}", await _peak(hostplane), "MiB", at_most=90)


async def _made(hostplane, *command):
    taken = await seconds(hostplane(*command, "made"))
    await hostplane("delete", "made", "--yes")
    return taken


async def _fill(client, numbers):
    """Each is about 1 KB, which compresses by half."""
    for number in numbers:
        await client.create(kinds.CONFIG_MAP.new(f"object-{number}", "default", data={"text": os.urandom(400).hex()}))


async def _snapshot(hostplane):
    async with hostplane.client() as client:
        _, site = await records.read(client, await hostplane.resource("source"))
    files, etcdctl = Path(site.files(etcd.NAME)), (await catalog.ensure(["etcdctl"]))["etcdctl"].path
    access = [f"--cacert={files}/ca.crt", f"--cert={files}/member.pem", f"--key={files}/member.pem"]
    command = [etcdctl, f"--endpoints={etcd.client_url(site, site.member)}", *access, "snapshot", "save", "snapshot"]
    return await seconds(
        asyncio.to_thread(subprocess.run, command, cwd=hostplane.home, capture_output=True, check=True)
    )


async def _peak(hostplane):
    pid = (await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
