"""How long a single-replica cluster is away during an upgrade, and what a rotation costs."""

import asyncio
import time
from itertools import pairwise

from bench import by_hand
from bench.homes import new_home
from bench.report import seconds
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.tasks import alongside
from hostplane.management.home import MANAGEMENT, OPERATOR


async def run(report, options):
    for count in (0, 20_000) if options.large else (0,):
        size = f"{count:,} objects" if count else "empty"
        async with by_hand.cluster(tuned=True) as (bare, client, _):
            await fill(client, count)
            bare.kill("kube-apiserver")
            start = await seconds(bare.start_api_server(client))
        async with new_home() as hostplane:
            await hostplane("create", "a", "--version", "1.33")
            async with hostplane.client("a") as client:
                await fill(client, count)
                gap, _ = await _watch(client.config, hostplane("upgrade", "a", "--version", "1.34"))
                report.add(
                    f"Upgrade, {size}: longest wait for an answer",
                    gap,
                    baseline=start,
                    against="a bare API server start",
                    ratio_at_most=1.5,
                )
                _, failed = await _watch(client.config, hostplane("rotate", "a"))
                report.add(f"`rotate`, {size}: failed requests", failed, "", at_most=0)
            report.add(f"`rotate --ca`, {size}", await seconds(hostplane("rotate", "a", "--ca")))
            operator = (await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid
            report.add(f"Operator's anonymous memory after those, {size}", by_hand.anonymous_mib([operator]), "MiB")


async def fill(client, count):
    """Half of them are Secrets, which a rotation rewrites."""
    for first in range(0, count, 1000):
        made = (
            (kinds.SECRET, kinds.CONFIG_MAP)[index % 2].new(f"object-{index}", "default", data={"key": "dmFs" * 250})
            for index in range(first, first + 1000)
        )
        await asyncio.gather(*map(client.create, made))


async def _watch(config, work):
    """The longest time between two answers while `work` goes on, and the number of requests that failed."""
    answered, failures = [time.perf_counter()], []

    async def ask():
        while True:
            try:
                async with Client(config) as client:
                    await client.get(kinds.NAMESPACE, "default")
                answered.append(time.perf_counter())
            except HostplaneError as error:
                failures.append(error)
            await asyncio.sleep(0.03)

    async with alongside(ask()):
        await work
    return max(later - earlier for earlier, later in pairwise(answered)), len(failures)
