import click

from hostplane.api.cluster import HCP
from hostplane.cli import options, waiting
from hostplane.cli.target import Target
from hostplane.kube.objects import is_deleting
from hostplane.kube.tasks import settle


@click.command()
@options.waits
@options.targeted
async def command(target: Target, timeout: float | None) -> None:
    """Every cluster comes back at the address that it had."""
    target = target.only_embedded()
    await target.start()
    async with target.connect() as client:
        resources = [each for each in await client.list_all(HCP) if not is_deleting(each)]
        await settle(waiting.until_ready(target, client, each, timeout) for each in resources)
    target.progress.clear()
    click.echo(f"hostplane is up, with {len(resources)} cluster{'' if len(resources) == 1 else 's'}")
