"""The `hostplane` command. A command's module is imported only when it runs, which keeps --help quick."""

import importlib
from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem

from hostplane import __version__
from hostplane.errors import HostplaneError, InputError

# Each is the function `command` of the module with its name.
COMMANDS = {
    "Clusters": {
        "create": "Make a cluster, and wait until it is usable.",
        "apply": "Create or change resources from files.",
        "diff": "Show what applying files would change and restart.",
        "render": "Print the objects that a cluster's pods would be made from.",
        "delete": "Delete clusters and their data.",
    },
    "Look and connect": {
        "list": "List clusters.",
        "status": "Show a cluster's state, and what blocks it.",
        "logs": "Print a component's log.",
        "kubeconfig": "Print a kubeconfig.",
        "kubectl": "Run kubectl against a cluster.",
    },
    "Workers and extensions": {
        "join-command": "Print a kubeadm command that joins a node.",
        "load-image": "Give image archives to a cluster's local workers.",
        "extension": "Add, list and remove Helm-packaged extensions.",
    },
    "Day two": {
        "upgrade": "Move a cluster to a newer Kubernetes.",
        "rotate": "Replace a cluster's certificates and keys.",
        "backup": "Save a cluster to one file.",
        "clone": "Copy a cluster, with fresh credentials.",
    },
    "Instant and idle clusters": {
        "pool": "Keep unused control planes ready to be claimed.",
        "sleep": "Stop a cluster's programs until it is next called.",
        "wake": "Start a sleeping cluster.",
    },
    "Management cluster": {
        "install": "Make an existing cluster a management cluster.",
        "uninstall": "Remove hostplane from a management cluster.",
        "up": "Start the embedded management cluster and all its clusters.",
        "down": "Stop every process, and keep the data.",
        "use": "Choose the management cluster that commands go to.",
        "doctor": "Check this machine or a management cluster, and say how to mend it.",
        "completion": "Print a script that completes commands in your shell.",
    },
    "Long-running programs": {
        "operator": "Run control planes as pods of a management cluster.",
        "cloud-controller-manager": "Run the Azure cloud-controller-manager.",
        "machine-controller": "Turn a cluster's MachineDeployments into workers.",
    },
}
_SUMMARIES = {name: summary for section in COMMANDS.values() for name, summary in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        command.name, command.help = cmd_name, f"{_SUMMARIES[cmd_name]}\n\n{command.callback.__doc__ or ''}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=text) for name, text in _SUMMARIES.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (HostplaneError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """They are taken both before and after a command's name."""
    options = [
        click.option("-n", "--namespace", metavar="NAME", help="The management cluster's namespace to work in."),
        click.option("--context", metavar="NAME", help="The same, as a context of that file or your own kubeconfig."),
        click.option("--kubeconfig", metavar="FILE", help="A management cluster other than the embedded one."),
    ]
    for option in options:
        command = option(command)
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, message="%(version)s")
@target_options
def root(**_: str | None) -> None:
    """Real Kubernetes clusters on demand. Start with: hostplane create demo"""


def main() -> None:
    root(prog_name="hostplane")
