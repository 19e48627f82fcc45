from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from hostplane import documents
from hostplane.cli import operator, options
from hostplane.cli.target import Target
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.management import definitions, installing
from hostplane.programs import catalog

# The chart's value for each option.
_VALUES = {
    "image": "image",
    "replicas": "replicas",
    "registry": "registry",
    "etcd_version": "etcdVersion",
    "allowed_images": "allowedImages",
    "allowed_flags": "allowedFlags",
    "reachable_cidrs": "reachableCIDRs",
    "blocked_cidrs": "blockedCIDRs",
}


@click.command()
@click.option("--crds-only", is_flag=True, help="Only the CRDs, for an operator that you run by hand.")
@operator.settings_options
@click.option("--replicas", type=click.IntRange(1), help="Pods of the operator. One leads.  [default: 1]")
@click.option(
    "--allow-extensions/--no-allow-extensions",
    default=None,
    help="Make the operator a cluster-admin, to install extensions into this cluster.  [default: no]",
)
@click.option("-f", "--values", "files", multiple=True, type=Path, metavar="FILE", help="Values of the Helm chart.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One value, as for helm.")
@click.option("--reset", is_flag=True, help="Forget the settings of earlier installs.")
@options.waits
@options.targeted
async def command(
    target: Target,
    crds_only: bool,
    files: Sequence[Path],
    assignments: Sequence[str],
    reset: bool,
    timeout: float | None,
    **settings: Any,
) -> None:
    """Run it again to upgrade or to change a setting; those that you leave out are kept."""
    require_existing_cluster(target)
    given = installing.merged(*map(documents.load_file, files), _values(settings))
    if crds_only and (given or assignments or reset):
        raise click.UsageError("--crds-only installs no operator, so it takes none of the operator's settings")
    async with target.connect() as client:
        if crds_only:
            await definitions.install(client)
            click.echo(f"the CRDs are installed in {client.config.server}")
            return
        await catalog.ensure(["helm"], progress=target.progress.download)
        values = given if reset else installing.merged(await installing.installed_values(client) or {}, given)
        if not values.get("image") and not any("image=" in each for each in assignments):
            raise InputError(
                "name hostplane's image with --image. None is published: build one from the Containerfile and push "
                "it where this cluster can pull it. To run the operator by hand, use --crds-only"
            )
        target.progress.say("installing the chart")
        await installing.install(client, values, assignments)
        if timeout is not None:
            await installing.until_running(client, timeout, target.progress.say)
    target.progress.clear()
    click.echo(f"hostplane is {'starting' if timeout is None else 'running'} in {client.config.server}")


def require_existing_cluster(target: Target) -> None:
    if target.embedded:
        raise InputError("name the cluster with --kubeconfig or --context; the embedded one needs no installing")
    if target.given_namespace not in (None, installing.NAMESPACE):
        raise InputError(f"the operator's namespace is {installing.NAMESPACE}; for another, use the chart with helm")


def _values(settings: dict[str, Any]) -> Object:
    values = {value: settings[option] for option, value in _VALUES.items() if settings[option] not in (None, ())}
    if (allowed := settings["allow_extensions"]) is not None:
        values["extensions"] = {"managementCluster": allowed}
    return values
