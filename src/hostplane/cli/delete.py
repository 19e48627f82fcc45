from collections.abc import Sequence

import click

from hostplane.api.cluster import HCP
from hostplane.cli import options, waiting
from hostplane.cli.target import Target
from hostplane.kube.tasks import settle


@click.command()
@options.cluster_name("names", nargs=-1, required=True)
@options.yes
@options.waits
@options.targeted
async def command(target: Target, names: Sequence[str], yes: bool, timeout: float | None) -> None:
    if not target.is_empty:
        await target.start()
    async with target.connect() as client:
        resources = await settle(target.cluster(client, name) for name in names)
        target.progress.clear()
        options.confirm(f"Delete {', '.join(names)} with all data?", yes=yes)
        for name, resource in zip(names, resources, strict=True):
            await client.delete(HCP, name, target.namespace, preconditions={"uid": resource["metadata"]["uid"]})
        await settle(waiting.until_gone(target, client, resource, timeout) for resource in resources)
    target.progress.clear()
    for name in names:
        click.echo(f"{name} is {'being deleted' if timeout is None else 'deleted'}")
