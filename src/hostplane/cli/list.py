import click

from hostplane.api.cluster import HCP, require_installed
from hostplane.cli import options, tables
from hostplane.cli.target import Target
from hostplane.kube.client import NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, dig, is_deleting


@click.command()
@click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace.")
@options.output
@options.targeted
async def command(target: Target, all_namespaces: bool, output: str | None) -> None:
    resources = [] if target.is_empty else await _resources(target, "" if all_namespaces else target.namespace)
    if output:
        tables.document({"apiVersion": "v1", "kind": "List", "items": resources}, output)
    elif resources:
        rows = [("NAMESPACE", "NAME", "VERSION", "STATE", "ENDPOINT", "AGE"), *map(_row, resources)]
        tables.table(*(row if all_namespaces else row[1:] for row in rows))
    else:
        target.progress.note("There are no clusters. Make one with: hostplane create demo")


async def _resources(target: Target, namespace: str) -> list[Object]:
    async with target.connect() as client:
        try:
            return await client.list_all(HCP, namespace)
        except NotFoundError:
            await require_installed(client)
            raise


def _row(resource: Object) -> tuple[str, ...]:
    ready = condition(resource, "Ready")
    return (
        *Key.of(resource),
        dig(resource, "status", "version", default="-"),
        "Deleting" if is_deleting(resource) else ready.get("reason", "Pending"),
        dig(resource, "status", "endpoint", default="-"),
        tables.age(resource["metadata"]["creationTimestamp"]),
    )
