from datetime import UTC, datetime

import click

from hostplane.cli import editing, options
from hostplane.cli.target import Target


@click.command()
@options.cluster_name()
@click.option("--ca", is_flag=True, help="Also the authorities and all other keys. Every old credential stops working.")
@options.waits
@options.targeted
async def command(target: Target, name: str, ca: bool, timeout: float | None) -> None:
    """Certificates also renew by themselves. With --ca, machines are replaced and other workers' kubelets restart."""
    what = "authorities" if ca else "certificates"
    async with editing.opened(target, name) as (client, resource):
        await editing.edit(target, client, resource, {"rotation": {what: datetime.now(UTC).isoformat()}}, timeout)
    click.echo(f"{name} {'is getting' if timeout is None else 'has'} new {what}")
    if ca:
        target.progress.note(f"Kubeconfigs from before no longer work. Get a new one: hostplane kubeconfig {name}")
