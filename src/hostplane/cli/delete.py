import asyncio
from collections.abc import Sequence

import click

from hostplane.api.cluster import HCP, spec_of
from hostplane.cli import options, waiting
from hostplane.cli.target import Target, admin_config
from hostplane.errors import HostplaneError
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig
from hostplane.kube.tasks import settle

_LOOKING_SECONDS = 20


@click.command()
@options.cluster_name("names", nargs=-1, required=True)
@click.option("--force", is_flag=True, help="Leave its machines and load balancers in the cloud, and list them.")
@options.yes
@options.waits
@options.targeted
async def command(target: Target, names: Sequence[str], force: bool, yes: bool, timeout: float | None) -> None:
    """Its load balancers, machines and routes are removed first."""
    if not target.is_empty:
        await target.start()
    async with target.connect() as client:
        resources = await settle(target.cluster(client, name) for name in names)
        orphans = [line for each in resources for line in await _orphans(client, each)] if force else []
        target.progress.clear()
        options.confirm("\n".join([*orphans, f"Delete {', '.join(names)} with all data?"]), yes=yes)
        for line in orphans:
            click.echo(line)
        for resource in resources:
            await _delete(client, resource, force=force)
        await settle(_until_gone(target, client, resource, timeout, force=force) for resource in resources)
    target.progress.clear()
    for name in names:
        click.echo(f"{name} is {'being deleted' if timeout is None else 'deleted'}")


async def _delete(client: Client, resource: Object, *, force: bool) -> None:
    key, same = Key.of(resource), {"uid": resource["metadata"]["uid"]}
    if force:
        from hostplane.operator.leftovers import FORCE

        await client.patch(HCP, key, {"metadata": same | {"annotations": {FORCE: "true"}}})
    await client.delete(HCP, key.name, key.namespace, preconditions=same)


async def _until_gone(target: Target, client: Client, resource: Object, timeout: float | None, *, force: bool) -> None:
    try:
        await waiting.until_gone(target, client, resource, timeout)
    except HostplaneError as error:
        if force or not dig(resource, "spec", "platform"):
            raise
        raise HostplaneError(f"{error}\nWith --force, it goes at once and leaves its cloud resources behind.") from None


async def _orphans(client: Client, resource: Object) -> list[str]:
    """Local machines are none: they end with their cluster."""
    from hostplane.operator import leftovers  # an ordinary deletion starts sooner without it

    name, platform = Key.of(resource).name, spec_of(resource).platform
    if not platform.has_cloud or not dig(resource, "status", "kubeconfig"):
        return []
    lines = []
    try:
        async with asyncio.timeout(_LOOKING_SECONDS), Client(await admin_config(client, resource), timeout=5) as inside:
            for stage in leftovers.IN_ORDER:
                async for leftover in stage(inside, platform):
                    lines.append(f"{name} orphans {leftover.title}")
    except (HostplaneError, TimeoutError) as error:
        cause = str(error) or "it took too long"
        lines.append(f"{name} may orphan machines, load balancers and routes that cannot be listed: {cause}")
    if lines and platform.azure:
        lines.append(
            f"To find them, look in the resource group {platform.azure.resource_group} "
            f"for names and tags with {dig(resource, 'status', 'infraID')}."
        )
    return lines
