import click
from click.shell_completion import get_completion_class

from hostplane.cli import root


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """For bash, put this in ~/.bashrc: eval "$(hostplane completion bash)" """
    completion = get_completion_class(shell)
    assert completion, "click knows these shells"
    click.echo(completion(root, {}, "hostplane", "_HOSTPLANE_COMPLETE").source())
