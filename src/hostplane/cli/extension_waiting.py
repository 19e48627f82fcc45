"""Waiting for an extension's installations, while showing what they say."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from hostplane.api import extension_charts, extensions
from hostplane.api.cluster import HCP
from hostplane.api.extension_charts import DEPLOYMENT
from hostplane.api.extension_seed import SEED
from hostplane.api.extensions import INSTALLATION, REGISTRATION, REGISTRATION_LABEL
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError, InputError
from hostplane.extensions import placement
from hostplane.extensions.failures import NOT_SERVED
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, dig, is_deleting, is_true, labels
from hostplane.kube.tasks import alongside
from hostplane.runtimes.runtime import id_of

_UNSEEN = "waiting for the operator"


async def until_installed(
    target: Target, client: Client, registration: Object, timeout: float | None, *, alone: bool = True
) -> int:
    """In how many clusters. One that is not ready gets it later.

    It fails as soon as any installation does. Unless it is `alone`, a missing kind may come with another one.
    """
    name, chart = Key.of(registration).name, extensions.deployment_name(registration)
    if timeout is None or not chart:
        return 0
    deployment = await client.find(DEPLOYMENT, chart)
    if not extension_charts.is_helm(deployment or {}):
        return 0
    seed = next(iter(await client.list_all(SEED)), None)
    clusters, installations = Informer(client, HCP), _installations(client, name)
    sources = {"registrationRef": registration, "deploymentRef": deployment, "seedRef": seed}
    expected: list[str] = []

    def awaited() -> Iterator[str]:
        ids = ((each, id_of(dig(each, "status", "namespace", default=""))) for each in clusters.values())
        known = [placement.cluster_of(each, own_id) for each, own_id in ids]
        expected[:] = [
            placement.installation_name(name, cluster.id if cluster else "")
            for cluster in placement.places(registration, labels(seed) if seed else {}, known, set())
            if cluster is None or is_true(clusters.get(cluster.key.name, cluster.key.namespace) or {}, "Ready")
        ]
        return filter(None, [_pending(installations.get(each), sources, alone=alone) for each in expected])

    await _follow(target, name, [clusters, installations], awaited, timeout)
    return len(expected)


async def until_removed(target: Target, client: Client, name: str, deployment: str, timeout: float | None) -> None:
    installations = _installations(client, name)
    named = {REGISTRATION: name, DEPLOYMENT: deployment}
    sources = [Informer(client, kind, fields=f"metadata.name={each}") for kind, each in named.items() if each]

    def awaited() -> Iterator[str]:
        for each in installations.values():
            installed = condition(each, "Installed")
            yield _says(each, installed) if installed.get("reason", "").startswith("Deletion") else _UNSEEN
        yield from (_UNSEEN for cache in sources if cache.values())

    if timeout is not None:
        await _follow(target, name, [installations, *sources], awaited, timeout)


def place(installation: Object) -> str:
    cluster = dig(installation, "spec", "clusterRef")
    return str(Key(cluster["namespace"], cluster["name"])) if cluster else "(management)"


def _installations(client: Client, name: str) -> Informer:
    return Informer(client, INSTALLATION, labels=f"{REGISTRATION_LABEL}={name}")


def _pending(installation: Object | None, sources: dict[str, Object | None], *, alone: bool) -> str:
    """What it waits for, or nothing."""
    if installation is None or is_deleting(installation) or _is_behind(installation, sources):
        return _UNSEEN
    valid, installed = condition(installation, "Valid"), condition(installation, "Installed")
    if dig(installation, "status", "observedGeneration") != installation["metadata"]["generation"]:
        return _says(installation, installed) if installed.get("reason") == "InstallationPending" else _UNSEEN
    if valid.get("status") == "False":
        error = HostplaneError if valid["reason"] == "OCIChartCannotBePulled" else InputError
        raise error(_says(installation, valid))
    if installed.get("reason") == "InstallationFailed" or (alone and installed["message"].startswith(NOT_SERVED)):
        raise HostplaneError(_says(installation, installed))
    return "" if installed.get("status") == "True" else _says(installation, installed)


def _is_behind(installation: Object, sources: dict[str, Object | None]) -> bool:
    return any(
        int(dig(installation, "spec", ref, "resourceVersion", default=0)) < int(source["metadata"]["resourceVersion"])
        for ref, source in sources.items()
        if source
    )


def _says(installation: Object, found: Object) -> str:
    return f"{place(installation)} {found.get('message', '')}"


async def _follow(
    target: Target, name: str, caches: Sequence[Informer], awaited: Callable[[], Iterator[str]], timeout: float
) -> None:
    changed, message = asyncio.Event(), _UNSEEN
    for cache in caches:
        cache.on_change(lambda *_: changed.set())
    try:
        async with asyncio.timeout(timeout), alongside(*(cache.run() for cache in caches)):
            for cache in caches:
                await cache.ready()
            while message := next(awaited(), ""):
                target.progress.say(message, name)
                changed.clear()
                await changed.wait()
    except TimeoutError:
        raise HostplaneError(f"{name}: gave up after {timeout:g}s, but the work goes on: {message}") from None
