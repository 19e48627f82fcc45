import click

from hostplane.api import model, validation
from hostplane.api.cluster import HCP, spec_of
from hostplane.cli import create, options, submitting, successor, waiting
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError
from hostplane.kube.objects import condition, dig


@click.command()
@options.cluster_name()
@click.argument("new")
@options.waits
@options.targeted
async def command(target: Target, name: str, new: str, timeout: float | None) -> None:
    """It gets the data, but none of the source's machines, cloud resources or tokens. The source is not disturbed."""
    validation.check_name(new)
    async with target.connect() as client:
        source = await target.cluster(client, name)
        if dig(source, "spec", "paused") or not (version := dig(source, "status", "version")):
            raise HostplaneError(f"{name} is paused or has not started yet: see `hostplane status {name}`")
        if condition(source, "Ready").get("reason") == "Upgrading":  # the new API server may have written already
            version = spec_of(source).version or version
        submitting.check(target, spec := successor.detached(successor.of(spec_of(source), version)))
        resource = HCP.new(new, target.namespace, spec=model.write(spec) | {"restore": {"cluster": {"name": name}}})
        resource = await waiting.until_ready(target, client, await create.store(client, resource), timeout)
    create.announce(target, resource, timeout)
