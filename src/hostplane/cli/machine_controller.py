from pathlib import Path

import click

from hostplane.kube.serving import run_until_signalled
from hostplane.machines.main import main


@click.command()
@click.option(
    "--folder",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The settings, kubeconfig and certificate that hostplane wrote for it.",
)
def command(folder: Path) -> None:
    """hostplane runs it for each cluster that has platform.azure or platform.local."""
    run_until_signalled(main(folder))
