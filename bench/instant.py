"""Claiming a spare, waking a sleeping cluster, and what sleeping clusters cost."""

import asyncio
from functools import partial

import psutil

from bench import by_hand
from bench.homes import new_home
from bench.report import median, seconds
from hostplane.api.cluster import HCP
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.objects import condition
from hostplane.management.home import MANAGEMENT, OPERATOR
from tests.support.observing import processes_under

SLEEPERS = 100


async def run(report, options):
    floor = await median(partial(by_hand.start_seconds, tuned=True), 3)
    async with new_home() as hostplane:

        async def claim():
            await hostplane("pool", "set", "--size", "1")
            await asyncio.sleep(1)
            taken = await seconds(hostplane("create", "claimed"))
            await hostplane("delete", "claimed", "--yes")
            await asyncio.sleep(1)
            return taken

        async def wake():
            await hostplane("sleep", "a")
            async with Client(config) as client:
                taken = await seconds(client.get(kinds.NAMESPACE, "default"))
            await hostplane("wake", "a")
            return taken

        report.add(
            "`create` from the pool", await median(claim, 3), baseline=floor, against="the floor", ratio_at_most=0.2
        )
        await hostplane("pool", "set", "--size", "0")
        await hostplane("create", "a")
        config = await hostplane.config("a")
        report.add(
            "First answer from a sleeping cluster",
            await median(wake, 3),
            baseline=floor,
            against="the floor",
            ratio_at_most=1.25,
        )
        await hostplane("sleep", "a")
        await _sleepers(report, hostplane)


async def _sleepers(report, hostplane):
    operator = psutil.Process((await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid)
    memory, processes = operator.memory_info().rss, len(processes_under(hostplane.home))
    async with hostplane.client() as client:
        for index in range(SLEEPERS):
            await client.create(HCP.new(f"s{index}", "default", spec={"asleep": True}))
            await waiting.until(
                client,
                HCP,
                f"s{index}",
                "default",
                holds=lambda each: condition(each, "Ready").get("reason") == "Asleep",
            )
    grown = (operator.memory_info().rss - memory) / 2**20
    report.add(f"{SLEEPERS} sleeping clusters: the operator's growth", grown, "MiB", at_most=20)
    report.add(
        f"{SLEEPERS} sleeping clusters: processes", len(processes_under(hostplane.home)) - processes, "", at_most=0
    )
