from collections.abc import Sequence
from pathlib import Path

import click

from hostplane.api.backup import check_recipient
from hostplane.cli import etcd_access, options
from hostplane.cli.target import Target
from hostplane.components.record import Record
from hostplane.errors import InputError
from hostplane.operator import records
from hostplane.operator.data import age, archive, in_etcd, snapshot, storage
from hostplane.operator.data.gateway import Etcd


@click.command()
@options.cluster_name()
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file.")
@click.option(
    "-r", "--recipient", "recipients", multiple=True, metavar="AGE1...", help="Encrypt to this key. May be repeated."
)
@click.option(
    "--before-upgrade", is_flag=True, help="Fetch the backup that the last upgrade left in the cluster's etcd."
)
@options.targeted
async def command(target: Target, name: str, output: Path, recipients: Sequence[str], before_upgrade: bool) -> None:
    """The file holds the cluster's data, spec and keys. Open it with `create --from-backup`."""
    path = _checked(output)
    for each in recipients:
        check_recipient(each, "--recipient")
    async with target.connect() as client:
        resource = await target.cluster(client, name)
        record, site = await records.read(client, resource)

        async def read_record() -> Record:
            return (await records.read(client, resource))[0]

        async with (
            etcd_access.running(target, client, resource, options.DEFAULT_TIMEOUT),
            etcd_access.connect(target, resource, record, site) as etcd,
        ):
            target.progress.say("saving", name)
            contents = await (
                _kept(etcd, name, record) if before_upgrade else snapshot.take(etcd, name, site, read_record)
            )
            await storage.write_file(path, age.encrypted(archive.write(contents), recipients))
    target.progress.clear()
    click.echo(f"{name} is saved in {output} ({path.stat().st_size / 1e6:.2f} MB)")
    if not recipients:
        target.progress.note("Whoever can read it can control the cluster. --recipient encrypts it.")


def _checked(output: Path) -> Path:
    path = output.resolve()
    if str(output) == "-" or (path.exists() and not path.is_file()):
        raise InputError(f"-o {output}: a backup goes to an ordinary file, which appears only once it is whole")
    if not path.parent.is_dir():
        raise InputError(f"-o {output}: there is no folder {path.parent}")
    return path


async def _kept(etcd: Etcd, name: str, record: Record) -> archive.Contents:
    if not record.data.identity:
        raise InputError(
            f"the etcd of {name} holds no backup from its last upgrade; its status.backup names the latest"
        )
    title = f"the backup in the etcd of {name}"
    return await archive.Reader(age.decrypted(in_etcd.get(etcd), [record.data.identity], title, ""), title).contents()
