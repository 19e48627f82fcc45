"""Control planes as pods on the lab, beside the same programs from plain manifests. --large adds HighlyAvailable."""

import asyncio
import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

from bench.report import seconds
from hostplane.api.cluster import Spec
from hostplane.components import plan
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.objects import dig
from hostplane.operator import admission
from hostplane.runtimes.pods import exposure, gateway, manifests
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import Hosted
from tests.lab import images, management
from tests.lab.writer import writing
from tests.support.command import Hostplane
from tests.support.waiting import eventually

_TUNING = {
    "heartbeat-interval",
    "election-timeout",
    "kube-api-qps",
    "kube-api-burst",
    "leader-elect",
    "authentication-skip-lookup",
}


async def run(report, options):
    async with management.start() as lab:
        await images.import_operator(lab.node)
        with tempfile.TemporaryDirectory() as home:
            hostplane = Hostplane(Path(home), lab.kubeconfig)
            await hostplane("install", *management.INSTALL_OPTIONS)
            await _single(report, lab, hostplane)
            if options.large:
                await _replicated(report, lab, hostplane)


async def _single(report, lab, hostplane):
    ours = await seconds(hostplane("create", "single"))
    config = await hostplane.config("single")
    await hostplane("sleep", "single")
    await asyncio.sleep(1)  # for kube-proxy
    plain = await _plain_manifests(lab)
    report.add("`create` as pods", ours, baseline=plain, against="plain manifests", ratio_at_most=0.5)
    async with Client(config, timeout=120) as client:
        woken = await seconds(client.get(kinds.SERVICE_ACCOUNT, "default", "default"))
    report.add("First answer from a sleeping cluster, as pods", woken, baseline=ours, against="`create`")
    report.add("`delete` as pods", await seconds(hostplane("delete", "single", "--yes")))


async def _replicated(report, lab, hostplane):
    await lab.import_control_plane("1.33")
    created = await seconds(hostplane.apply("ha", availability="HighlyAvailable", version="1.33"))
    report.add("`create`, HighlyAvailable", created)
    config = await hostplane.config("ha")
    for title, command in {"upgrade": ["upgrade", "ha", "--version=1.34"], "leaf rotation": ["rotate", "ha"]}.items():
        async with writing(config) as writer:
            report.add(f"HighlyAvailable {title}", await seconds(hostplane(*command)))
        total = len(writer.acknowledged) + len(writer.failures)
        report.add(f"Failed writes of {total} in that {title}", len(writer.failures), "", at_most=0)


async def _plain_manifests(lab):
    """Seconds until the default ServiceAccount is there. Its namespace, keys and Service are made beforehand."""
    name, settings = f"plain-{secrets.token_hex(3)}", Settings(registry=images.REGISTRY)
    cluster = Hosted(await lab.kube.create(kinds.NAMESPACE.new(name)), admission.accept(None, Spec(), name))
    service = await lab.kube.apply(manifests.placed(cluster, exposure.service(cluster)))
    site = exposure.site(cluster, settings, service, lab.node_ip)
    planned = plan.make(cluster.record, site)
    workloads = [
        replace(each, flags={flag: value for flag, value in each.flags.items() if flag not in _TUNING})
        for each in planned.workloads
    ]
    objects = [_untuned(each) for each in manifests.manifests(cluster, site, workloads, settings, gateway.KINDS[0])]

    async def start():
        for obj in objects:
            await lab.kube.apply(obj)
        async with Client(planned.admin, timeout=1) as client:
            await eventually(lambda: client.find(kinds.SERVICE_ACCOUNT, "default", "default"))

    taken = await seconds(start())
    for obj in objects:
        await lab.kube.delete(await lab.kube.kind_of(obj), obj["metadata"]["name"], name)
    await eventually(lambda: _is_empty(lab, name))
    return taken


def _untuned(obj):
    obj.get("spec", {}).pop("publishNotReadyAddresses", None)
    for container in dig(obj, "spec", "template", "spec", "containers", default=[]):
        container["readinessProbe"] = {"httpGet": container["readinessProbe"]["httpGet"]}
        container["env"] = [each for each in container["env"] if each["name"] != "GOGC"]
    return obj


async def _is_empty(lab, namespace):
    return not await lab.kube.list_all(kinds.POD, namespace)
