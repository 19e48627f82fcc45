from collections.abc import Sequence

import click

from hostplane.api.cluster import spec_of
from hostplane.cli import options
from hostplane.cli.target import Target
from hostplane.components import local_settings
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.objects import dig
from hostplane.machines.local.protocol import NetworkClient
from hostplane.programs.program import Folder
from hostplane.runtimes.runtime import id_of


@click.command()
@options.cluster_name()
@click.argument("archives", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@options.targeted
async def command(target: Target, name: str, archives: Sequence[str]) -> None:
    """ARCHIVES come from `docker save` or hold an OCI layout; - is standard input. Later workers get the images too."""
    target = target.only_embedded()
    async with target.connect() as client:
        resource = await target.cluster(client, name)
    if spec_of(resource).platform.local is None:
        raise InputError(f"{name} has no local workers: give it spec.platform.local, or use `create --workers`")
    if not (namespace := dig(resource, "status", "namespace")):
        raise HostplaneError(f"{name} has not started: see `hostplane status {name}`")
    network = NetworkClient(Folder(target.home.group(id_of(namespace)), local_settings.NAME).data)
    for path in archives:
        source = "standard input" if path == "-" else path
        target.progress.say(f"loading {source}")
        try:
            with click.open_file(path, "rb") as archive:
                images = await network.load(archive)
        except HostplaneError as error:
            raise type(error)(f"cannot load {source}: {error}") from None
        target.progress.clear()
        for image in images:
            click.echo(f"{image} is loaded")
