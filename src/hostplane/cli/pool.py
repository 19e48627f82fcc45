import click

from hostplane.api import validation
from hostplane.api.cluster import require_installed
from hostplane.api.pool import MAX_SIZE, POOL, template_of
from hostplane.cli import options, submitting, tables, waiting
from hostplane.cli.target import Target
from hostplane.kube.objects import Key, condition, dig


@click.group()
def command() -> None:
    """A new cluster of the same version and networks claims a spare, and is ready at once."""


@command.command("set")
@click.argument("name", default="default")
@click.option("--size", type=click.IntRange(0, MAX_SIZE), required=True, help="How many spares. 0 empties the pool.")
@click.option("--version", help="Their Kubernetes version. Other settings need a ClusterPool in a file.")
@options.waits
@options.targeted
async def set_(target: Target, name: str, size: int, version: str | None, timeout: float | None) -> None:
    """Create or resize a pool, and wait until its spares are ready."""
    validation.check_name(name)
    pool = POOL.new(name, spec={"size": size, "template": {"version": version} if version else {}})
    await submitting.fetch(target, exact := submitting.check(target, template_of(pool)))
    await target.start(exact)
    async with target.connect() as client:
        await require_installed(client)
        if await client.find(POOL, name):
            pool = await client.patch(POOL, Key.of(pool), {"spec": pool["spec"]})
        else:
            pool = await submitting.create(client, pool)
        await waiting.until_ready(target, client, pool, timeout)
    target.progress.clear()
    click.echo(f"the pool {name} {'is getting' if timeout is None else 'has'} {size} spare{'' if size == 1 else 's'}")


@command.command("list")
@options.output
@options.targeted
async def list_(target: Target, output: str | None) -> None:
    """List pools."""
    async with target.connect() as client:
        await require_installed(client)
        pools = await client.list_all(POOL)
    if output:
        tables.document({"apiVersion": "v1", "kind": "List", "items": pools}, output)
        return
    rows = (
        (
            Key.of(pool).name,
            str(dig(pool, "spec", "size", default=0)),
            str(dig(pool, "status", "ready", default=0)),
            condition(pool, "Ready").get("message", ""),
        )
        for pool in pools
    )
    tables.table(("NAME", "SIZE", "READY", "MESSAGE"), *rows)
