"""Making an existing cluster a management cluster with the Helm chart, and undoing that."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from hostplane.api import reasons
from hostplane.api.cluster import HCP
from hostplane.api.resources import RESOURCES
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, labels
from hostplane.kube.tasks import alongside
from hostplane.management import definitions
from hostplane.operator.binding import BOUND_UID
from hostplane.programs import helm
from hostplane.runtimes.pods import health, manifests, names
from hostplane.runtimes.pods.settings import Settings

CHART = Path(__file__).with_name("chart")
NAME = "hostplane"
"""Of the release and of the operator's Deployment."""
NAMESPACE = Settings.namespace

_OPERATOR_PODS = ",".join(f"{key}={value}" for key, value in names.OPERATOR_LABELS.items())
_STOP_SECONDS = 60
_HOPELESS = {*reasons.NEEDS_USER, "ImageMissing"}


def merged(*layers: Object) -> Object:
    """As helm lays values over each other: maps are merged, and anything else is replaced."""
    result: Object = {}
    for key, value in (item for layer in layers for item in layer.items()):
        both_maps = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_maps else value
    return result


async def installed_values(client: Client) -> Object | None:
    """Those that the release was last given, or None if there is no release."""
    if not await client.list_all(kinds.SECRET, NAMESPACE, labels=f"owner=helm,name={NAME}"):
        return None
    return json.loads(await _helm(client, "get", "values", NAME, "--output=json")) or {}


async def install(client: Client, values: Object, assignments: Sequence[str]) -> None:
    """Or upgrade. `assignments` are helm's --set, and go over `values`. Nothing is made if the chart refuses them."""
    release = [NAME, str(CHART), *(f"--set={each}" for each in assignments)]
    values = merged(values, {"crds": {"install": False}})  # from here it is quicker than the chart's Job
    try:
        await helm.run("template", *release, values=values)
    except helm.HelmError as error:
        raise InputError(str(error)) from None
    await definitions.install(client)
    if not await client.find(kinds.NAMESPACE, NAMESPACE):
        restricted = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        await client.create(kinds.NAMESPACE.new(NAMESPACE, metadata=restricted))
    await _helm(client, "upgrade", *release, "--install", "--reset-values", "--force-conflicts", values=values)


async def until_running(client: Client, timeout: float, say: Callable[[str], None]) -> None:
    """Until every pod of the operator is current and ready. It fails early where waiting would not help."""
    deployments = Informer(client, kinds.DEPLOYMENT, NAMESPACE, fields=f"metadata.name={NAME}")
    pods = Informer(client, kinds.POD, NAMESPACE, labels=_OPERATOR_PODS, slim=health.slim_pod)
    changed, message = asyncio.Event(), "the operator is starting"
    for informer in (deployments, pods):
        informer.on_touch(lambda _: changed.set())
    try:
        async with asyncio.timeout(timeout), alongside(deployments.run(), pods.run()):
            while not (state := health.health_of(NAME, deployments.get(NAME, NAMESPACE), [*pods.values()], [])).ready:
                if state.reason in _HOPELESS:
                    raise HostplaneError(state.message)
                say(message := state.message)
                await changed.wait()
                changed.clear()
    except TimeoutError:
        raise HostplaneError(f"gave up after {timeout:g}s: {message}") from None


async def dependants(client: Client) -> list[str]:
    """Clusters, pools that hold spares, and whatever else could never be deleted once the operator is gone."""
    holders = {labels(each)[BOUND_UID] for each in await client.list_all(kinds.NAMESPACE, labels=BOUND_UID)}
    objects = []
    for resource in RESOURCES:
        with suppress(NotFoundError):
            objects += await client.list_all(resource.kind)
    return [
        f"{each['kind']} {Key.of(each)}"
        for each in {each["metadata"]["uid"]: each for each in objects}.values()  # one kind has two versions
        if each["kind"] == HCP.name or each["metadata"].get("finalizers") or each["metadata"]["uid"] in holders
    ]


async def uninstall(client: Client) -> None:
    """The CRDs stay, and so does the namespace, which may hold the user's backups."""
    # Helm's own --wait sometimes gives up at once on a Deployment that is still terminating.
    await _helm(client, "uninstall", NAME, "--cascade=foreground")
    with suppress(TimeoutError):  # a pod on a lost node goes only with that node
        await asyncio.wait_for(waiting.until_gone(client, kinds.DEPLOYMENT, NAME, NAMESPACE), _STOP_SECONDS)
    for each in manifests.priority_classes():
        await client.delete(kinds.PRIORITY_CLASS, each["metadata"]["name"])


async def _helm(client: Client, *arguments: str, values: Object | None = None) -> str:
    kubeconfig = client.config.kubeconfig("management")
    return await helm.run(*arguments, f"--namespace={NAMESPACE}", kubeconfig=kubeconfig, values=values)
