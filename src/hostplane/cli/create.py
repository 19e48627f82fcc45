from pathlib import Path

import click

from hostplane.api import validation, versions
from hostplane.api.cluster import HCP, require_installed, spec_of
from hostplane.cli import options, submitting, waiting, workers
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError
from hostplane.kube.client import Client, ConflictError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("name")
@click.option(
    "--version", help=f"Kubernetes: {', '.join(versions.PATCHES)} or an exact patch. [default: {versions.DEFAULT}]"
)
@click.option(
    "--workers", "count", type=click.IntRange(0, 100), default=0, help="Real kubelets on this machine. Needs root."
)
@click.option("--from-backup", "backup", type=_FILE, help="Start with this backup's data, spec and version.")
@click.option("-i", "--identity", type=_FILE, help="A file with the age key that opens the backup.")
@click.option("--take-over", is_flag=True, help="Replace the backup's lost cluster: keep its CA, endpoint and workers.")
@options.waits
@options.targeted
async def command(
    target: Target,
    name: str,
    version: str | None,
    count: int,
    backup: Path | None,
    identity: Path | None,
    take_over: bool,
    timeout: float | None,
) -> None:
    """For more settings than these, write a HostedControlPlane in a file and use `apply`."""
    validation.check_name(name)
    if (identity or take_over) and not backup:
        raise click.UsageError("--identity and --take-over go with --from-backup")
    if take_over and count:
        raise click.UsageError("--take-over keeps the cluster's own workers: drop --workers")
    resource, upload = HCP.new(name, target.namespace, spec={} if version is None else {"version": version}), None
    if backup:
        from hostplane.cli.uploading import Upload  # a plain `create` needs none of what it imports

        upload = await Upload.checked(backup, identity, take_over=take_over)
        resource["spec"] = upload.spec(target, spec_of(resource).version)
    exact = submitting.check(target, spec_of(resource))
    if count:
        resource["spec"] |= await workers.prepare(target, exact)
    await submitting.fetch(target, exact)
    await target.start(exact)
    async with target.connect() as client:
        await require_installed(client)
        await submitting.make_namespace(target, client, target.namespace)
        if upload:
            await upload.check_target(target, client, spec_of(resource))
            resource = await upload.unfinished(client, resource) or await store(client, resource)
            await upload.send(target, client, resource, timeout or options.DEFAULT_TIMEOUT)
        else:
            resource = await store(client, resource)
        # Workers are asked for inside the cluster, so it must be there first.
        resource = await waiting.until_ready(
            target, client, resource, timeout or (options.DEFAULT_TIMEOUT if count else None)
        )
        if count:
            await workers.add(target, client, resource, count, timeout)
    announce(target, resource, timeout)
    if upload and timeout:
        upload.note_move(target, resource)


async def store(client: Client, resource: Object) -> Object:
    name = Key.of(resource).name
    try:
        return await submitting.create(client, resource)
    except ConflictError:
        raise HostplaneError(f"the cluster {name} already exists: see `hostplane status {name}`") from None


def announce(target: Target, resource: Object, timeout: float | None) -> None:
    name = Key.of(resource).name
    target.progress.clear()
    if timeout is None:
        click.echo(f"{name} is being created")
        return
    click.echo(
        f"{name} is ready: Kubernetes {dig(resource, 'status', 'version')} at {dig(resource, 'status', 'endpoint')}"
    )
    target.progress.note(f"That took {target.progress.elapsed}. Try: hostplane kubectl {name} -- get namespaces")
