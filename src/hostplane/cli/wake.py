import click

from hostplane.cli import editing, options
from hostplane.cli.target import Target


@click.command()
@options.cluster_name()
@options.waits
@options.targeted
async def command(target: Target, name: str, timeout: float | None) -> None:
    """Connecting to it does the same, unless spec.wakeOnRequest is false."""
    async with editing.opened(target, name) as (client, resource):
        await editing.edit(target, client, resource, {"asleep": False}, timeout)
    click.echo(f"{name} is {'waking' if timeout is None else 'awake'}")
