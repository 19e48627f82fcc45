import sys
from collections.abc import Sequence

import click

from hostplane.cloud.main import main


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def command(flags: Sequence[str]) -> None:
    """It reads its flags itself, as Go spells them."""
    sys.exit(main(flags))
