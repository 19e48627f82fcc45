"""Commands on the embedded management cluster, beside the same programs started by hand."""

import asyncio
import statistics
from functools import partial

import psutil

from bench import by_hand
from bench.homes import new_home
from bench.report import median, seconds
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.management.home import MANAGEMENT, OPERATOR

RUNS = 3
IDLE_SECONDS = 20


async def run(report, options):
    stock = await median(partial(by_hand.start_seconds, tuned=False), RUNS)
    floor = await median(partial(by_hand.start_seconds, tuned=True), RUNS)
    cold = await median(_from_nothing, 3)
    report.add("`create` from nothing running", cold, baseline=stock, against="stock flags", ratio_at_most=0.9)
    async with new_home() as hostplane:
        await hostplane("create", "first")
        creations, deletions = [], []
        for index in range(RUNS):
            await asyncio.sleep(6)  # until the last one's namespace has gone, so that it starts alone like the baseline
            creations.append(await seconds(hostplane("create", f"c{index}")))
            deletions.append(await seconds(hostplane("delete", f"c{index}", "--yes")))
        warm = statistics.median(creations)
        report.add("`create`", warm, baseline=stock, against="stock flags", ratio_at_most=0.5)
        report.add("`create`", warm, baseline=floor, against="the floor", ratio_at_most=1.25)
        report.add("`delete`", statistics.median(deletions), at_most=1.5)
        for command, target in ((["--help"], 0.15), (["list"], 0.4), (["kubeconfig", "first"], 0.4)):
            taken = await median(lambda command=command: seconds(hostplane(*command)), RUNS)
            report.add(f"`{command[0]}`", taken, at_most=target)
        await _idle_and_busy(report, hostplane)
        if options.large:
            taken = await seconds(asyncio.gather(*(hostplane("create", f"many{index}") for index in range(30))))
            report.add("30 `create`s at once", taken, baseline=30 * floor, against="30 floors")
            report.add("`list` of 31", await seconds(hostplane("list")), at_most=0.4)
            report.add("`down` with 31", await seconds(hostplane("down")))
            report.add("`up` with 31", await seconds(hostplane("up")), baseline=32 * floor, against="32 floors")


async def _from_nothing():
    async with new_home() as hostplane:
        return await seconds(hostplane("create", "cold"))


async def _idle_and_busy(report, hostplane):
    async with by_hand.cluster(tuned=False) as (stock, stock_client, _):
        await hostplane("create", "idle")
        operator = psutil.Process((await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid)
        await asyncio.sleep(2)
        operator.cpu_percent()
        await asyncio.sleep(IDLE_SECONDS)
        report.add("Idle operator, share of a core", operator.cpu_percent(), "%", at_most=1)
        ours = by_hand.anonymous_mib(state.pid for state in (await hostplane.programs("idle")).values())
        theirs = by_hand.anonymous_mib(process.pid for process in stock.processes.values())
        report.add("Idle cluster, anonymous memory", ours, "MiB", baseline=theirs, against="stock flags", at_most=220)
        async with Client(await hostplane.config("idle")) as client:
            busy, stock_busy = await seconds(_write(client)), await seconds(_write(stock_client))
        report.add("Busy cluster: 3,000 writes", busy, baseline=stock_busy, against="stock flags")
    await hostplane("delete", "idle", "--yes")


async def _write(client):
    maps = (kinds.CONFIG_MAP.new(f"map-{index}", "default", data={"text": "x" * 1000}) for index in range(3000))
    await asyncio.gather(*map(client.create, maps))
