import click

from hostplane.cli import options, tables
from hostplane.cli.target import Target
from hostplane.kube.objects import dig

_FIELDS = {
    "Version": ("version",),
    "Endpoint": ("endpoint",),
    "Kubeconfig Secret": ("kubeconfig", "name"),
    "Runs in namespace": ("namespace",),
    "Certificates expire": ("certificatesExpire",),
}


@click.command()
@options.cluster_name()
@options.output
@options.targeted
async def command(target: Target, name: str, output: str | None) -> None:
    async with target.connect() as client:
        resource = await target.cluster(client, name)
    if output:
        tables.document(resource, output)
        return
    known = [(f"{title}:", value) for title, path in _FIELDS.items() if (value := dig(resource, "status", *path))]
    tables.table(("Name:", name), *known)
    click.echo()
    if not (conditions := dig(resource, "status", "conditions")):
        click.echo("The operator has not seen this cluster yet.")
        return
    rows = (
        (each["type"], each["status"], each["reason"], tables.age(each["lastTransitionTime"]), each.get("message", ""))
        for each in conditions
    )
    tables.table(("CONDITION", "STATUS", "REASON", "FOR", "MESSAGE"), *rows)
