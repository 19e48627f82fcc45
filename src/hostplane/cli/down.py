import click

from hostplane.cli import options
from hostplane.cli.target import Target


@click.command()
@options.targeted
async def command(target: Target) -> None:
    """`up` brings it all back."""
    target.progress.say("stopping")
    await target.only_embedded().home.stop()
    target.progress.clear()
    click.echo("hostplane is down")
