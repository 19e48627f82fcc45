import click

from hostplane.cli import options
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError
from hostplane.management import checkup
from hostplane.management.checkup import Finding

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@options.targeted
async def command(target: Target) -> None:
    """It changes nothing, and exits with status 1 if it finds a problem."""
    findings = [*checkup.of_machine(target.home), *await checkup.of_embedded(target.home)] if target.embedded else []
    if not target.embedded or await target.home.supervision.states("-") is not None:
        try:
            async with target.connect() as client:
                findings += [] if target.embedded else [each async for each in checkup.of_installation(client)]
                findings += [each async for each in checkup.of_clusters(client)]
        except HostplaneError as error:
            findings.append(Finding("problem", str(error), "check that it is up, and that you are its administrator"))
    for level, text, remedy in findings:
        click.echo(f"{click.style(level.ljust(8), fg=_COLOURS[level])} {text}" + f"\n{'':8} {remedy}" * bool(remedy))
    if any(each.level == "problem" for each in findings):
        raise click.exceptions.Exit(1)
