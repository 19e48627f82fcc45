"""`create --workers`: a MachineDeployment of local machines."""

import asyncio

from hostplane.api.cluster import Spec
from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT
from hostplane.api.platforms import Local, Platform
from hostplane.cli.target import Target, connect_inside
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import condition, dig, is_true
from hostplane.kube.tasks import alongside
from hostplane.programs import catalog, node_requirements
from hostplane.runtimes.processes import limits

NAME, NAMESPACE = "workers", "kube-system"


async def prepare(target: Target, version: str) -> Object:
    """The fields that a new cluster's spec needs in order to have workers. It fails if they cannot be had here."""
    if not target.embedded:
        raise InputError("--workers runs kubelets on this machine, so it needs the embedded management cluster")
    limits.check(Spec(platform=Platform(local=Local())))
    await catalog.ensure(node_requirements.FETCHED, version, target.progress.download)
    if not node_requirements.find_program(node_requirements.UPLINK_PROGRAM):
        target.progress.note(
            f"Without {node_requirements.UPLINK_PROGRAM}, workers cannot pull images or reach other hosts. "
            "Install it, or use `hostplane load-image`."
        )
    return {"platform": {"local": {}}}


async def add(target: Target, client: Client, resource: Object, count: int, timeout: float | None) -> None:
    """Give a Ready cluster its workers, and wait for them."""
    async with connect_inside(client, resource) as inside:
        inside.learn(MACHINE_DEPLOYMENT)
        await inside.create(deployment(count))
        if timeout is not None:
            await _until_ready(target, inside, resource["metadata"]["name"], count, timeout)


def deployment(count: int, name: str = NAME) -> Object:
    labels = {"name": name}
    template = {"metadata": {"labels": labels}, "spec": {"providerSpec": {"value": {"cloudProvider": "local"}}}}
    spec = {"replicas": count, "selector": {"matchLabels": labels}, "template": template}
    return MACHINE_DEPLOYMENT.new(name, NAMESPACE, spec=spec)


async def _until_ready(target: Target, inside: Client, name: str, count: int, timeout: float) -> None:
    machines, changed = Informer(inside, MACHINE, NAMESPACE, labels=f"name={NAME}"), asyncio.Event()
    machines.on_touch(lambda _: changed.set())
    message = ""
    try:
        async with asyncio.timeout(timeout), alongside(machines.run()):
            while (ready := sum(is_true(each, "Ready") for each in machines.values())) < count:
                for each in machines.values():
                    if failure := dig(each, "status", "errorMessage"):
                        raise HostplaneError(f"{name}: the worker {each['metadata']['name']} failed: {failure}")
                waits = (condition(each, "Ready") for each in machines.values() if not is_true(each, "Ready"))
                reason = next((f": {each['message']}" for each in waits if each.get("message")), "")
                target.progress.say(message := f"{ready} of {count} workers are ready{reason}", name)
                await changed.wait()
                changed.clear()
    except TimeoutError:
        raise HostplaneError(f"{name}: gave up after {timeout:g}s, but the work goes on: {message}") from None
