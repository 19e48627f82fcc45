"""Local workers: how soon one is Ready, beside a bare `kubeadm join`, and how soon a new cluster runs a pod."""

import itertools
import statistics

from bench.report import median, seconds
from hostplane.api.machines import MACHINE_DEPLOYMENT
from hostplane.cli import workers
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import dig, is_true
from hostplane.pki import certificates
from tests.lab import images, layout, management, nodes
from tests.lab.local import own_resolver, pod
from tests.support.command import Hostplane
from tests.support.waiting import eventually

RUNS = 3


async def run(report, options):
    with own_resolver():
        joined = await _kubeadm_join()
        hostplane = Hostplane(layout.folder() / "local-workers")
        try:
            await _first_pod(hostplane)  # fills the cache, and starts the management cluster
            times = []
            for _ in range(RUNS):
                await hostplane("delete", "demo", "--yes")
                times.append(await seconds(_first_pod(hostplane)))
            report.add("`create --workers 1`, `load-image`, and a pod running", statistics.median(times), at_most=10)
            async with hostplane.client("demo") as kube:
                kube.learn(MACHINE_DEPLOYMENT)
                names = (f"more-{number}" for number in itertools.count())
                one = await median(lambda: _workers(kube, next(names), 1), RUNS)
                report.add(
                    "A local worker, from apply to Ready",
                    one,
                    baseline=joined,
                    against="kubeadm join",
                    ratio_at_most=1.5,
                )
                if options.large:
                    report.add("Ten local workers at once", await _workers(kube, next(names), 10))
        finally:
            await hostplane("down")


async def _first_pod(hostplane):
    await hostplane("create", "demo", "--workers=1")
    await hostplane("load-image", "demo", images.busybox())
    async with hostplane.client("demo") as kube:
        await kube.create(pod("first", "sleep 600"))
        await waiting.until(kube, kinds.POD, "first", "default", holds=lambda live: is_true(live, "Ready"))


async def _workers(kube, name, count):
    async def apply():
        await kube.create(workers.deployment(count, name))
        await waiting.until(
            kube,
            MACHINE_DEPLOYMENT,
            name,
            workers.NAMESPACE,
            holds=lambda live: dig(live, "status", "readyReplicas") == count,
        )

    async def is_gone():
        return len(await kube.list_all(kinds.NODE)) == 1

    took = await seconds(apply())
    await kube.delete(MACHINE_DEPLOYMENT, name, workers.NAMESPACE)
    await eventually(is_gone)
    return took


async def _kubeadm_join():
    """To Ready, on a node whose containerd already runs and whose pod network is already configured."""
    async with management.start() as lab, nodes.spare_nodes() as spare_node:

        async def join(node):
            await node.join(lab.endpoint, lab.token, certificates.public_key_pins(lab.kube.config.ca)[0])
            await waiting.until(lab.kube, kinds.NODE, node.spec.name, holds=lambda live: is_true(live, "Ready"))

        async def measure():
            node = await spare_node(add_ons=False)
            took = await seconds(join(node))
            await node.destroy()
            return took

        return await median(measure, RUNS)
