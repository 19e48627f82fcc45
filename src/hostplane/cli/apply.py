from collections.abc import Collection, Sequence

import click

from hostplane.api import extensions
from hostplane.api.cluster import HCP, require_installed, spec_of
from hostplane.api.extension_charts import DEPLOYMENT
from hostplane.api.extensions import REGISTRATION
from hostplane.cli import manifests, options, submitting, waiting
from hostplane.cli.extension_waiting import until_installed
from hostplane.cli.target import Target
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting
from hostplane.kube.tasks import settle


@click.command()
@manifests.option
@options.waits
@options.targeted
async def command(target: Target, paths: Sequence[str], timeout: float | None) -> None:
    """Nothing is stored unless all of it is valid. Secrets, ConfigMaps and Namespaces may stand beside our kinds."""
    objects = manifests.load(paths, target.namespace, forced=target.given_namespace is not None)
    objects.sort(key=lambda obj: (obj["kind"] != kinds.NAMESPACE.name, obj["apiVersion"] != "v1"))
    # With no cluster yet, all can be checked before anything starts.
    versions = [_check(target, obj, None) for obj in objects if obj["kind"] == HCP.name and target.is_empty]
    await target.start(*versions[:1])
    async with target.connect() as client:
        await require_installed(client)
        namespaces = {Key.of(obj).name for obj in objects if obj["kind"] == kinds.NAMESPACE.name}
        before = await settle(_rehearse(target, client, obj, namespaces) for obj in objects)
        registrations = await _registrations(client, objects)
        stored = []
        for obj, old in zip(objects, before, strict=True):
            await submitting.make_namespace(target, client, Key.of(obj).namespace)
            stored.append(new := await submitting.store(client, obj, old))
            target.progress.clear()
            click.echo(f"{obj['kind'].lower()}/{Key.of(obj).name} {submitting.outcome(old, new)}")
        ours = (each for each in stored if each["apiVersion"] == HCP.api_version)
        await settle(waiting.until_ready(target, client, each, timeout, beside=stored) for each in ours)
        fresh = await settle(client.get(REGISTRATION, name) for name in registrations)
        await settle(until_installed(target, client, each, timeout, alone=len(fresh) == 1) for each in fresh)


async def _registrations(client: Client, objects: list[Object]) -> list[str]:
    """The names of those that the objects are, or are the deployment of. Fails if two would be primary for one type."""
    given = {Key.of(obj).name: obj for obj in objects if obj["kind"] == REGISTRATION.name}
    charts = {Key.of(obj).name for obj in objects if obj["kind"] == DEPLOYMENT.name}
    if not (given or charts):
        return []
    every = {Key.of(each).name: each for each in await client.list_all(REGISTRATION) if not is_deleting(each)} | given
    for name, registration in given.items():
        if cause := extensions.conflict(registration, every.values()):
            raise InputError(f"{name}: {cause}")
    return [name for name, each in every.items() if name in given or extensions.deployment_name(each) in charts]


def _check(target: Target, obj: Object, live: Object | None) -> str:
    try:
        return submitting.check(target, spec_of(obj), dig(live, "status", "version", default=""))
    except InputError as error:
        raise InputError(f"{Key.of(obj).name}: {error}") from None


async def _rehearse(target: Target, client: Client, obj: Object, new_namespaces: Collection[str]) -> Object | None:
    """The object as it is now. Fails if we or the API server would refuse the change."""
    key = Key.of(obj)
    live = await client.find(await client.kind_of(obj), key.name, key.namespace)
    if obj["kind"] == HCP.name:
        await submitting.fetch(target, _check(target, obj, live))
    try:
        await submitting.rehearse(client, obj, live)
    except NotFoundError:
        if not (target.embedded or key.namespace in new_namespaces):
            raise
    return live
