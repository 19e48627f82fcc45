import asyncio
import sys
from collections import deque
from pathlib import Path

import click

from hostplane.cli import options
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig
from hostplane.kube.tasks import settle
from hostplane.management.home import MANAGEMENT
from hostplane.programs import logs
from hostplane.runtimes.runtime import id_of


@click.command()
@options.cluster_name()
@click.argument("component", required=False)
@click.option("--management", is_flag=True, help="Of the embedded management cluster: logs --management operator")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
@options.targeted
async def command(
    target: Target, name: str, component: str | None, management: bool, follow: bool, tail: int | None
) -> None:
    """COMPONENT is etcd, kube-apiserver, kube-controller-manager, kube-scheduler or another that `status` lists."""
    if management == (component is not None):
        raise click.UsageError("give a cluster's name and a component, or --management and a component")
    if component is None:
        await _print_file(target, MANAGEMENT, name, follow, tail)
        return
    async with target.connect() as client:
        if not (namespace := dig(await target.cluster(client, name), "status", "namespace")):
            raise HostplaneError(f"the cluster {name} has not started yet")
        if target.home.group(id_of(namespace)).exists():
            await _print_file(target, id_of(namespace), component, follow, tail)
        else:
            await _print_pods(client, namespace, component, follow, tail)


async def _print_file(target: Target, group: str, component: str, follow: bool, tail: int | None) -> None:
    _require(component, [path.parent.name for path in target.home.group(group).glob("*/log")])
    log = target.home.log(group, component)
    with log.open("rb") as file:
        lines = deque(_lines(logs.previous(log)), tail)
        lines.extend(file)
        _write(b"".join(lines))
        while follow:
            await asyncio.sleep(0.1)
            if logs.size(log) < file.tell():  # it was rotated
                file.seek(0)
            _write(file.read())


async def _print_pods(client: Client, namespace: str, component: str, follow: bool, tail: int | None) -> None:
    every = await client.list_all(kinds.POD, namespace)
    _require(component, [name for pod in every for name in _containers(pod)])
    pods = [pod["metadata"]["name"] for pod in every if _has_run(pod, component)]
    if not pods:
        raise HostplaneError(f"{component} has not started yet; `hostplane status` tells why")
    query = {"container": component, "follow": str(follow).lower(), "tailLines": "" if tail is None else str(tail)}

    async def copy(pod: str) -> None:
        prefix = f"[{pod}] ".encode() if len(pods) > 1 else b""
        async with client.stream(kinds.POD.path(pod, namespace, "log"), query, silence=None) as lines:
            async for line in lines:
                _write(prefix + line + b"\n")

    await settle(map(copy, pods))


def _require(component: str, known: list[str]) -> None:
    if component not in known:
        raise InputError(f"{component} has no log; these have: {', '.join(sorted(set(known))) or 'none yet'}")


def _containers(pod: Object) -> list[str]:
    return [container["name"] for container in pod["spec"]["containers"]]


def _has_run(pod: Object, component: str) -> bool:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return any(each["name"] == component and each.get("containerID") for each in statuses)


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines(keepends=True) if path.exists() else []


def _write(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()
