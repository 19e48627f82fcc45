from collections.abc import Sequence

import click

from hostplane import documents
from hostplane.api.cluster import HCP, spec_of
from hostplane.cli import manifests
from hostplane.errors import InputError
from hostplane.operator import preview
from hostplane.runtimes.pods.settings import Settings


@click.command()
@manifests.option
@click.option("--image", default=Settings().image, show_default=True, help="hostplane's image, as `install` takes it.")
@click.option("--registry", default=Settings().registry, show_default=True, help="Where upstream's images come from.")
def command(paths: Sequence[str], image: str, registry: str) -> None:
    """It needs no cluster and prints no key: Secrets have empty values, and the namespace is hostplane-example."""
    specs = [spec_of(obj) for obj in manifests.load(paths, "default") if obj["kind"] == HCP.name]
    if not specs:
        raise InputError(f"there is no HostedControlPlane in {', '.join(paths)}")
    objects = [obj for spec in specs for obj in preview.offline(spec, Settings(image=image, registry=registry))]
    click.echo(documents.dump_all(objects), nl=False)
