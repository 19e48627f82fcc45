import click

from hostplane.api import validation, versions
from hostplane.api.cluster import HCP, require_installed, spec_of
from hostplane.cli import options, submitting, waiting, workers
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError
from hostplane.kube.client import ConflictError
from hostplane.kube.objects import dig


@click.command()
@click.argument("name")
@click.option(
    "--version", help=f"Kubernetes: {', '.join(versions.PATCHES)} or an exact patch. [default: {versions.DEFAULT}]"
)
@click.option(
    "--workers", "count", type=click.IntRange(0, 100), default=0, help="Real kubelets on this machine. Needs root."
)
@options.waits
@options.targeted
async def command(target: Target, name: str, version: str | None, count: int, timeout: float | None) -> None:
    """For more settings than these, write a HostedControlPlane in a file and use `apply`."""
    validation.check_name(name)
    resource = HCP.new(name, target.namespace, spec={} if version is None else {"version": version})
    exact = submitting.check(target, spec_of(resource))
    if count:
        resource["spec"] |= await workers.prepare(target, exact)
    await submitting.fetch(target, exact)
    await target.start(exact)
    async with target.connect() as client:
        await require_installed(client)
        await submitting.make_namespace(target, client, target.namespace)
        try:
            resource = await client.create(resource)
        except ConflictError:
            raise HostplaneError(f"the cluster {name} already exists: see `hostplane status {name}`") from None
        # Workers are asked for inside the cluster, so it must be there first.
        resource = await waiting.until_ready(
            target, client, resource, timeout or (options.DEFAULT_TIMEOUT if count else None)
        )
        if count:
            await workers.add(target, client, resource, count, timeout)
    target.progress.clear()
    if timeout is None:
        click.echo(f"{name} is being created")
        return
    click.echo(
        f"{name} is ready: Kubernetes {dig(resource, 'status', 'version')} at {dig(resource, 'status', 'endpoint')}"
    )
    target.progress.note(f"That took {target.progress.elapsed}. Try: hostplane kubectl {name} -- get namespaces")
