import tempfile
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from hostplane import documents
from hostplane.api import extension_charts, extensions
from hostplane.api.cluster import require_installed
from hostplane.api.extension_charts import DEPLOYMENT, MAX_INLINE_BYTES
from hostplane.api.extensions import CONDITIONS, INSTALLATION, REGISTRATION
from hostplane.cli import extension_waiting, options, submitting, tables
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError, InputError
from hostplane.extensions import archive, selecting, values
from hostplane.kube.client import Client, ConflictError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, is_deleting
from hostplane.programs import catalog, helm

_FINE = {"Valid": "True", "Installed": "True", "Healthy": "True", "Progressing": "False"}


@click.group()
def command() -> None:
    pass


@command.command("add")
@click.argument("name")
@click.option("--chart", required=True, metavar="CHART", help="A chart's folder, its tarball, or an oci:// reference.")
@click.option("-f", "--values", "files", multiple=True, metavar="FILE", help="Values. A later file wins.")
@click.option(
    "--clusters",
    metavar="SELECTOR",
    help="Install into each hosted cluster with these labels ('' for all), and not into the management cluster.",
)
@options.waits
@options.targeted
async def add(
    target: Target, name: str, chart: str, files: Sequence[str], clusters: str | None, timeout: float | None
) -> None:
    """Install a chart and keep it right. Adding a name again replaces its chart, values and clusters."""
    extensions.check_name(name)
    placement: Object = {"policy": "Always", "deploymentRefs": [{"name": name}]}
    if clusters is not None:
        placement["clusterSelector"] = selecting.parse(clusters)
    given: Object = {}
    for file in files:
        given = values.merge(given, documents.load_file(Path(file)))
    deployment = DEPLOYMENT.new(name, helm=await _source(target, chart) | {"values": given})
    extension_charts.helm_of(deployment)
    await target.start()
    if target.embedded:  # the operator would fetch it too, but could show no progress
        await catalog.ensure(["helm"], progress=target.progress.download)
    async with target.connect() as client:
        await require_installed(client)
        client.learn(DEPLOYMENT, REGISTRATION)
        await submitting.rehearse(client, deployment)
        registration = REGISTRATION.new(name, spec={"deployment": placement})
        await _put(client, deployment)
        count = await extension_waiting.until_installed(target, client, await _put(client, registration), timeout)
    target.progress.clear()
    where = "the management cluster" if clusters is None else f"{count} cluster{'' if count == 1 else 's'}"
    click.echo(f"{name} is registered" if timeout is None else f"{name} is installed in {where}")


@command.command("list")
@options.output
@options.targeted
async def list_(target: Target, output: str | None) -> None:
    """Show each installation's conditions."""
    registrations, installations = list[Object](), list[Object]()
    if not target.is_empty:
        async with target.connect() as client:
            await require_installed(client)
            registrations, installations = await client.list_all(REGISTRATION), await client.list_all(INSTALLATION)
    if output:
        tables.document({"apiVersion": "v1", "kind": "List", "items": installations}, output)
    elif registrations or installations:
        rows = list(map(_row, installations))
        idle = {Key.of(each).name for each in registrations} - {row[0] for row in rows}
        rows += [(name, *"-" * (len(CONDITIONS) + 1), "no cluster matches or demands it") for name in idle]
        tables.table(("NAME", "CLUSTER", *map(str.upper, CONDITIONS), "MESSAGE"), *sorted(rows))
    else:
        target.progress.note("There are no extensions. Add one with: hostplane extension add NAME --chart FOLDER")


@command.command("remove")
@click.argument("name")
@options.yes
@options.waits
@options.targeted
async def remove(target: Target, name: str, yes: bool, timeout: float | None) -> None:
    """Uninstall it everywhere, with its namespace."""
    extensions.check_name(name)
    if not target.is_empty:
        await target.start()
    async with target.connect() as client:
        await require_installed(client)
        registrations = {Key.of(each).name: each for each in await client.list_all(REGISTRATION)}
        if (registration := registrations.pop(name, None)) is None:
            raise HostplaneError(f"there is no extension {name}")
        target.progress.clear()
        options.confirm(f"Remove {name} from every cluster, with the data in its namespace?", yes=yes)
        await client.delete(REGISTRATION, name)
        chart = extensions.deployment_name(registration)
        unshared = chart and chart not in map(extensions.deployment_name, registrations.values())
        if unshared:
            await client.delete(DEPLOYMENT, chart)
        await extension_waiting.until_removed(target, client, name, chart if unshared else "", timeout)
    target.progress.clear()
    click.echo(f"{name} is {'being removed' if timeout is None else 'removed'}")


async def _source(target: Target, chart: str) -> Object:
    if chart.startswith("oci://"):
        return {"ociRepository": {"ref": chart}}
    path = Path(chart)
    try:
        packed = archive.without_times(await _package(target, path) if path.is_dir() else documents.read(path))
    except (InputError, helm.HelmError) as error:
        raise InputError(f"{chart}: {error}") from None
    if len(packed) > MAX_INLINE_BYTES:
        raise InputError(f"{chart} packs to more than {MAX_INLINE_BYTES // 2**20} MiB: push it to an OCI registry")
    return {"rawChart": b64encode(packed).decode()}


async def _package(target: Target, folder: Path) -> bytes:
    """Helm knows .helmignore, and which dependencies must be there."""
    with tempfile.TemporaryDirectory() as out:
        await helm.run("package", f"--destination={out}", str(folder.absolute()), progress=target.progress.download)
        return documents.read(next(Path(out).iterdir()))


async def _put(client: Client, wanted: Object) -> Object:
    """Create it, or replace what this command decides. A registration keeps its resources, and a deployment too."""
    kind, name = await client.kind_of(wanted), Key.of(wanted).name
    while True:
        live = await client.find(kind, name)
        if live and is_deleting(live):
            raise HostplaneError(f"{name} is still being removed: see `hostplane extension list`")
        with suppress(ConflictError):
            if live is None:
                return await client.create(wanted)
            kept = {key: value for key, value in live.items() if key not in ("type", "providerConfig")}
            spec = {"spec": live.get("spec", {}) | wanted["spec"]} if "spec" in wanted else {}
            return await client.replace(kept | wanted | spec | {"metadata": live["metadata"]})


def _row(installation: Object) -> tuple[str, ...]:
    states = {type_: condition(installation, type_) for type_ in CONDITIONS}
    amiss = (states[type_].get("message", "") for type_, fine in _FINE.items() if states[type_].get("status") != fine)
    return (
        installation["spec"]["registrationRef"]["name"],
        extension_waiting.place(installation),
        *(each.get("status", "-") for each in states.values()),
        next(amiss, ""),
    )
