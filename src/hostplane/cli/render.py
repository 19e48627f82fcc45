from collections.abc import Sequence

import click

from hostplane import documents
from hostplane.api.cluster import HCP, spec_of
from hostplane.cli import manifests
from hostplane.errors import InputError
from hostplane.kube.objects import Key
from hostplane.operator import preview
from hostplane.runtimes.pods.settings import Settings


@click.command()
@manifests.option
@click.option("--image", default=Settings().image, show_default=True, help="hostplane's image, as `install` takes it.")
@click.option("--registry", default=Settings().registry, show_default=True, help="Where upstream's images come from.")
def command(paths: Sequence[str], image: str, registry: str) -> None:
    """It needs no cluster and prints no key: Secrets have empty values, and a stand-in names the namespace."""
    specs = {Key.of(obj): spec_of(obj) for obj in manifests.load(paths, "default") if obj["kind"] == HCP.name}
    if not specs:
        raise InputError(f"there is no HostedControlPlane in {', '.join(paths)}")
    click.echo(documents.dump_all(preview.offline(specs, Settings(image=image, registry=registry))), nl=False)
