import click

from hostplane.api.cluster import HCP, spec_of
from hostplane.cli import editing, options, submitting
from hostplane.cli.target import Target
from hostplane.errors import InputError
from hostplane.kube.objects import Key, dig


@click.command()
@options.cluster_name()
@click.option("--version", required=True, help="The next minor, such as 1.34, or a later patch.")
@options.waits
@options.targeted
async def command(target: Target, name: str, version: str, timeout: float | None) -> None:
    """A backup is taken first. Downgrades, skipped minors and workers that would be left too old are refused."""
    async with editing.opened(target, name) as (client, resource):
        wanted = spec_of({"spec": resource["spec"] | {"version": version}})
        exact = submitting.check(target, wanted, dig(resource, "status", "version", default=""))
        await submitting.fetch(target, exact)
        try:
            await editing.edit(target, client, resource, {"version": version}, timeout)
        except InputError:  # left in the spec, it would begin by itself whenever the obstacle went
            await client.patch(HCP, Key.of(resource), {"spec": {"version": resource["spec"].get("version")}})
            raise
    click.echo(f"{name} {'is moving to' if timeout is None else 'runs'} Kubernetes {exact}")
