import click
import msgspec

from hostplane import files
from hostplane.cli import options
from hostplane.cli.target import Target


@click.command()
@click.option("--embedded", is_flag=True, help="Go back to the embedded management cluster.")
@options.targeted
async def command(target: Target, embedded: bool) -> None:
    """Saves --kubeconfig and --context for later commands. With no option, it shows the choice."""
    if embedded:
        target.home.choice.unlink(missing_ok=True)
    if embedded or target.choice is None:
        click.echo(f"commands go to the embedded management cluster in {target.home.path}")
        return
    server, choice = target.config().server, target.pinned_choice()
    files.private_folder(target.home.path)
    files.write_private(target.home.choice, msgspec.json.encode(choice))
    click.echo(f"commands go to {server}, the context {choice.context} of {choice.kubeconfig}")
