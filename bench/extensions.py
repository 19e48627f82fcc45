"""Extensions beside bare Helm, in one embedded management cluster."""

import asyncio
import statistics
import time

from bench.homes import new_home
from bench.report import median, seconds
from hostplane.api.extensions import INSTALLATION
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import Key, condition, is_true
from hostplane.programs import catalog
from tests.extensions.support import Extension, chart, config_map, workload

CHART = chart(
    config_map("settings", key="right"),
    kinds.SECRET.new("key", stringData={"key": "{{ randAlphaNum 20 }}"}),
    kinds.SERVICE_ACCOUNT.new("main"),
    kinds.ROLE.new("main", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]),
    kinds.SERVICE.new("main", spec={"type": "LoadBalancer", "ports": [{"port": 80}]}),
    workload("main", replicas=0),
)
RUNS = 5
QUIET_SECONDS = 5
WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")


async def run(report, options):
    helm = (await catalog.ensure(["helm"]))["helm"].path
    async with new_home() as hostplane:
        await hostplane("up")
        tarball = hostplane.home / "chart.tgz"
        tarball.write_bytes(CHART)
        (kubeconfig := hostplane.home / "for-helm").write_text(await hostplane("kubeconfig", "--management"))
        async with hostplane.client() as client:

            async def bare():
                name = Extension(client).name
                flags = f"--kubeconfig={kubeconfig}", f"--namespace={name}", "--create-namespace"
                env = hostplane.env | {"KUBECACHEDIR": str(hostplane.home / "discovery")}
                # In a session of its own, as ours is: Linux may share out the CPU by session.
                how = {"env": env, "stdout": asyncio.subprocess.DEVNULL, "start_new_session": True}
                process = await asyncio.create_subprocess_exec(helm, "install", name, tarball, *flags, **how)
                assert await process.wait() == 0

            first = await _install(client)
            await bare()
            pairs = [(await seconds(_install(client)), await seconds(bare())) for _ in range(RUNS)]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            report.add("Install one extension", ours, baseline=theirs, against="helm", at_most=1.3 * theirs + 0.5)

            count = 200 if options.large else 50
            theirs = await seconds(asyncio.gather(*(bare() for _ in range(count))))
            await _until_quiet(client)
            ours = await seconds(asyncio.gather(*(_install(client) for _ in range(count))))
            report.add(f"Install {count} extensions", ours, baseline=theirs, against="helm", ratio_at_most=1.2)

            await _until_quiet(client)
            report.add("Undo drift", await median(lambda: seconds(_drift(first)), RUNS), at_most=0.5)
            report.add("Report a change of health", await median(lambda: _health(first), RUNS), at_most=0.5)
            await _until_quiet(client)
            report.add(f"Writes in {QUIET_SECONDS} s when settled", await _writes(client, QUIET_SECONDS), "", at_most=0)


async def _install(client):
    extension = Extension(client)
    await extension.deploy(CHART)
    await extension.register()
    await waiting.until(client, INSTALLATION, extension.name, holds=lambda live: is_true(live, "Installed"))
    return extension


async def _drift(extension):
    client, key = extension.client, Key(extension.namespace, "settings")
    await client.patch(kinds.CONFIG_MAP, key, {"data": {"key": "wrong"}})
    await waiting.until(client, kinds.CONFIG_MAP, key.name, key.namespace, holds=lambda c: c["data"]["key"] == "right")


async def _health(extension):
    """Give its Service an address, or take that away."""
    client, before = extension.client, condition(await extension.installation(), "Healthy")["status"]
    status = {"loadBalancer": {"ingress": None if before == "True" else [{"ip": "192.0.2.1"}]}}
    began = time.perf_counter()
    await client.patch(kinds.SERVICE, Key(extension.namespace, "main"), {"status": status}, "status")
    await waiting.until(
        client, INSTALLATION, extension.name, holds=lambda i: condition(i, "Healthy")["status"] != before
    )
    return time.perf_counter() - began


async def _until_quiet(client):
    """kube-controller-manager is still busy with the new namespaces. If it never calms down, that shows as writes."""
    for _ in range(15):
        if not await _writes(client, 1):
            return


async def _writes(client, duration):
    """By anyone, apart from renewals of leases. Every run of Helm writes."""

    async def total():
        lines = (await client.send("GET", "/metrics")).decode().splitlines()
        counts = (line for line in lines if line.startswith("apiserver_request_total") and "leases" not in line)
        return sum(float(line.split()[-1]) for line in counts if any(f'verb="{verb}"' in line for verb in WRITES))

    before = await total()
    await asyncio.sleep(duration)
    return await total() - before
