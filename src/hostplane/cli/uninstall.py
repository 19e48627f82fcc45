import click

from hostplane.cli import install, options
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError
from hostplane.kube.client import Client
from hostplane.management import installing

_NAMED = 10


@click.command()
@options.yes
@options.targeted
async def command(target: Target, yes: bool) -> None:
    """It refuses while clusters exist. The CRDs and the namespace hostplane-system stay."""
    install.require_existing_cluster(target)
    async with target.connect() as client:
        server = client.config.server
        await _require_unused(client)
        if await installing.installed_values(client) is None:
            click.echo(f"no operator is installed in {server}")
            return
        options.confirm(f"Remove hostplane from {server}?", yes=yes)
        await _require_unused(client)  # the question may have waited for long
        target.progress.say("removing the operator")
        await installing.uninstall(client)
    target.progress.clear()
    click.echo(f"hostplane is removed from {server}")


async def _require_unused(client: Client) -> None:
    if found := await installing.dependants(client):
        more = f" and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
        raise HostplaneError(f"delete these first, as they need the operator: {', '.join(found[:_NAMED])}{more}")
