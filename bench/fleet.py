"""Many HostedControlPlanes in a management cluster without nodes: what the operator itself costs."""

import asyncio
import time

import psutil

from bench.report import median, seconds
from hostplane.api.cluster import HCP
from hostplane.kube import kinds
from hostplane.kube.informer import Informer
from hostplane.kube.objects import Key, condition, dig
from hostplane.kube.tasks import alongside, settle
from tests.pods import by_hand
from tests.support.waiting import eventually

_QUIET_SECONDS = 3


async def run(report, options):
    each = await _fleet(report, 100, at_most=30, memory=90)
    if options.large:
        await _fleet(report, 1000, baseline=1000 * each, against="10 times 100")


async def _fleet(report, size, memory=None, **target):
    """Seconds for each cluster."""
    async with by_hand.management() as management:
        kube, operator = management.kube, management.operator
        before, began = await management.writes(), time.perf_counter()
        await settle(kube.create(HCP.new(f"c{index}", "default")) for index in range(size))
        resources = Informer(kube, HCP)
        async with alongside(resources.run()):
            await _until_all(resources, size, lambda each: dig(each, "status", "version"))
            written = time.perf_counter() - began
            # The last thing to report, once Kubernetes' own controllers have caught up.
            await _until_all(resources, size, lambda each: condition(each, "Ready")["reason"] == "VolumeUnbound")
        settled, writes = await _last_write(management)
        report.add(f"{size:,} clusters: all objects written", written)
        report.add(f"{size:,} clusters: the operator's last write", settled - began, **target)
        report.add("Writes for each", (writes - before - size) / size, "")
        controllers = [*await kube.list_all(kinds.DEPLOYMENT), *await kube.list_all(kinds.STATEFUL_SET)]
        revisions = max(each["metadata"]["generation"] for each in controllers)
        report.add(f"Most revisions of any of {len(controllers):,} workloads", revisions, "", at_most=1)
        process = psutil.Process(operator.process.pid)
        report.add("The operator's memory", process.memory_info().rss / 2**20, "MiB", at_most=memory)
        report.add("The operator's processor time", sum(process.cpu_times()[:2]))

        await operator.stop()
        operator.start()
        report.add("Restart, until all are checked", await seconds(eventually(operator.has_checked_everything, 600)))
        report.add("Writes after that restart", (await _last_write(management))[1] - writes, "", at_most=0)
        target = Key.of(controllers[0])
        report.add("A deleted Deployment is back", await median(lambda: _repair(kube, target, None), 5), at_most=0.5)
        report.add("An edited one is put right", await median(lambda: _repair(kube, target, 0), 5), at_most=0.5)
    return (settled - began) / size


async def _until_all(resources, size, holds):
    await eventually(lambda: sum(bool(holds(each)) for each in resources.values()) == size, 1800)


async def _last_write(management):
    """When the count of writes stopped growing, and that count."""
    moment, count = time.perf_counter(), await management.writes()
    while time.perf_counter() - moment < _QUIET_SECONDS:
        await asyncio.sleep(0.5)
        if (latest := await management.writes()) != count:
            moment, count = time.perf_counter(), latest
    return moment, count


async def _repair(kube, key, replicas):
    """`replicas` of None deletes it."""

    async def damage_and_wait():
        if replicas is None:
            await kube.delete(kinds.DEPLOYMENT, key.name, key.namespace)
        else:
            await kube.patch(kinds.DEPLOYMENT, key, {"spec": {"replicas": replicas}})
        while dig(await kube.find(kinds.DEPLOYMENT, key.name, key.namespace), "spec", "replicas") != 1:
            await asyncio.sleep(0.005)

    return await seconds(damage_and_wait())
