from collections.abc import Sequence
from dataclasses import replace

import click

from hostplane.cli import options
from hostplane.cli.target import Target, admin_config
from hostplane.errors import InputError
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object

_DEFAULT_TTL, _LONGEST_TTL = 3600, 8760 * 3600
_NAME_BYTES = 64  # X.509's limit


@click.command()
@options.cluster_name(required=False)
@click.option("--management", is_flag=True, help="For the management cluster.")
@click.option("--user", help="Issue a short-lived certificate for this user, who has only what RBAC grants.")
@click.option("--group", "groups", multiple=True, help="A group of that user. May be repeated.")
@click.option(
    "--ttl", type=options.Duration(), help="How long it lasts. Alone, it is the administrator's. [default: 1h]"
)
@options.targeted
async def command(
    target: Target, name: str | None, management: bool, user: str | None, groups: Sequence[str], ttl: float | None
) -> None:
    """It is self-contained, and is the administrator's unless you name a user."""
    issue = user is not None or groups or ttl
    if management == (name is not None) or (management and issue):
        raise click.UsageError("give either a cluster's name or, with no other option, --management")
    if name is None:
        if target.is_empty:
            await target.start()
        target.progress.clear()
        click.echo(target.config().kubeconfig("hostplane-management"), nl=False)
        return
    async with target.connect() as client:
        resource = await target.cluster(client, name)
        config = await admin_config(client, resource)
        if issue:
            config = await _issue(client, resource, config, user, groups, ttl or _DEFAULT_TTL)
    click.echo(config.kubeconfig(name), nl=False)


async def _issue(
    client: Client, resource: Object, admin: Config, user: str | None, groups: Sequence[str], ttl: float
) -> Config:
    from hostplane.components.component import CLUSTER_CA  # the usual kubeconfig needs none of these
    from hostplane.operator import records
    from hostplane.pki import certificates

    if user is None:
        if groups:
            raise click.UsageError("--group needs --user")
        user, groups = "admin", ["system:masters"]
    if not all(0 < len(each.encode()) <= _NAME_BYTES for each in (user, *groups)):
        raise InputError(f"a certificate's user and groups must each have 1 to {_NAME_BYTES} bytes")
    if ttl > _LONGEST_TTL:
        raise InputError("--ttl may be at most 8760h, as a certificate cannot be revoked")
    record, _ = await records.read(client, resource)
    pair = certificates.issue(record.keys.authority(CLUSTER_CA), user, groups=groups, lifetime=ttl)
    return replace(admin, certificate=pair.certificate, key=pair.key)
