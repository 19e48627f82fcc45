import click

from hostplane.cli import editing, options
from hostplane.cli.target import Target


@click.command()
@options.cluster_name()
@options.waits
@options.targeted
async def command(target: Target, name: str, timeout: float | None) -> None:
    """It keeps its data and its address. Its machines are removed, and made again when it wakes."""
    async with editing.opened(target, name) as (client, resource):
        await editing.edit(target, client, resource, {"asleep": True}, timeout)
    click.echo(f"{name} is {'falling ' if timeout is None else ''}asleep")
