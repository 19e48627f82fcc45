import ipaddress
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hostplane.kube import config
from hostplane.kube.client import Client
from hostplane.kube.objects import Key
from hostplane.kube.serving import run_until_signalled
from hostplane.management import definitions
from hostplane.runtimes.pods.settings import Settings


def settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """The fields of Settings, which `install` takes too. One that is not given is None or empty."""

    def repeated(flag: str, field: str, metavar: str, text: str, **more: Any) -> Any:
        return click.option(flag, field, multiple=True, metavar=metavar, help=f"{text} May be repeated.", **more)

    options = [
        click.option("--image", help="hostplane's own image."),
        click.option("--registry", help=f"Where upstream's images come from.  [default: {Settings.registry}]"),
        click.option("--etcd-version", help=f"Raise it by one minor at a time.  [default: {Settings.etcd_version}]"),
        repeated("--allow-image", "allowed_images", "PATTERN", "Images that specs may name."),
        repeated("--allow-flag", "allowed_flags", "COMPONENT/FLAG", "A flag that names a file, which specs may set."),
        repeated("--reachable-cidr", "reachable_cidrs", "CIDR", "A private range open to control planes.", type=_cidr),
        repeated("--blocked-cidr", "blocked_cidrs", "CIDR", "A public range closed to them.", type=_cidr),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _cidr(text: str) -> str:
    return str(ipaddress.ip_network(text))


@click.command(context_settings={"show_default": True})
@click.option("--kubeconfig", metavar="FILE", help="The management cluster, when not running in a pod of it.")
@click.option("--context", metavar="NAME", help="A context of that file.")
@settings_options
@click.option(
    "--backups",
    envvar="HOSTPLANE_BACKUPS",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the backups of clusters that name no destination.",
)
@click.option("--lease-namespace", default="kube-system", help="Where operators elect a leader. All must agree on it.")
@click.option("--health-address", default="127.0.0.1", help="Where /healthz and /metrics are served.")
@click.option("--health-port", type=click.IntRange(0, 65535), default=0, help="Their port; 0 takes any.")
@click.option("--apply-crds-and-exit", is_flag=True, hidden=True)  # for the chart's Job
def command(
    kubeconfig: str | None,
    context: str | None,
    lease_namespace: str,
    health_address: str,
    health_port: int,
    apply_crds_and_exit: bool,
    **settings: Any,
) -> None:
    """`install` runs it in a pod. To run it by hand, `install --crds-only` is enough."""
    from hostplane.operator.main import LEASE_NAME, main  # `install` imports this module for its options alone

    before = click.get_current_context().find_root().params
    path = kubeconfig or before["kubeconfig"]
    access = config.load(Path(path), context or before["context"]) if path else config.in_cluster()
    if apply_crds_and_exit:
        run_until_signalled(_apply_crds(access))
        return
    given = {field: value for field, value in settings.items() if value}
    chosen = Settings(namespace=Settings.namespace if path else access.namespace, **given)
    lease = Key(lease_namespace, LEASE_NAME)
    run_until_signalled(main(access, chosen, lease, (health_address, health_port), in_cluster=not path))


async def _apply_crds(access: config.Config) -> None:
    async with Client(access) as client:
        await definitions.install(client)
