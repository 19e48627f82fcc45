import ipaddress
from pathlib import Path
from typing import Any

import click

from hostplane.kube import config
from hostplane.kube.objects import Key
from hostplane.kube.serving import run_until_signalled
from hostplane.operator.main import main
from hostplane.runtimes.pods.settings import Settings

_DEFAULTS = Settings()


def _cidr(text: str) -> str:
    return str(ipaddress.ip_network(text))


@click.command(context_settings={"show_default": True})
@click.option("--kubeconfig", metavar="FILE", help="The management cluster, when not running in a pod of it.")
@click.option("--context", metavar="NAME", help="A context of that file.")
@click.option("--image", default=_DEFAULTS.image, help="hostplane's image, for the components that run from it.")
@click.option("--registry", default=_DEFAULTS.registry, help="Where upstream's images come from.")
@click.option("--etcd-version", default=_DEFAULTS.etcd_version, help="Raise it by at most one minor at a time.")
@click.option("--allow-image", "allowed_images", multiple=True, metavar="PATTERN", help="Images that specs may name.")
@click.option(
    "--allow-flag", "allowed_flags", multiple=True, metavar="COMPONENT/FLAG", help="A flag that names a file."
)
@click.option(
    "--reachable-cidr",
    "reachable_cidrs",
    multiple=True,
    type=_cidr,
    metavar="CIDR",
    help="A private range that control planes may reach.",
)
@click.option(
    "--blocked-cidr",
    "blocked_cidrs",
    multiple=True,
    type=_cidr,
    metavar="CIDR",
    help="A public range that they may not.",
)
@click.option("--lease-namespace", default="kube-system", help="Where operators elect a leader. All must agree on it.")
@click.option("--health-address", default="127.0.0.1", help="Where /healthz and /metrics are served.")
@click.option("--health-port", type=click.IntRange(0, 65535), default=0, help="Their port; 0 takes any.")
def command(
    kubeconfig: str | None,
    context: str | None,
    lease_namespace: str,
    health_address: str,
    health_port: int,
    **settings: Any,
) -> None:
    """`install` runs it in a pod. To run it by hand, `install --crds-only` is enough."""
    before = click.get_current_context().find_root().params
    path = kubeconfig or before["kubeconfig"]
    access = config.load(Path(path), context or before["context"]) if path else config.in_cluster()
    chosen = Settings(namespace=_DEFAULTS.namespace if path else access.namespace, **settings)
    lease = Key(lease_namespace, "hostplane-operator")
    run_until_signalled(main(access, chosen, lease, (health_address, health_port), in_cluster=not path))
