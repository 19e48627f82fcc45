import os
import signal
from collections.abc import Sequence

import click

from hostplane.cli import options
from hostplane.cli.target import Target, admin_config
from hostplane.programs import catalog


@click.command(context_settings={"ignore_unknown_options": True})
@options.cluster_name()
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@options.targeted
async def command(target: Target, name: str, arguments: Sequence[str]) -> None:
    """Put kubectl's arguments after --, as in: hostplane kubectl demo -- get pods -n kube-system"""
    async with target.connect() as client:
        resource = await target.cluster(client, name)
        config = await admin_config(client, resource)
    kubectl = str(await catalog.kubectl(resource["status"]["version"], target.progress.download))
    target.progress.clear()
    # The key stays in memory, in a file that kubectl inherits and that its plugins can open too.
    kubeconfig = os.memfd_create("kubeconfig", 0)
    os.write(kubeconfig, config.kubeconfig(name).encode())
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(kubectl, [kubectl, *arguments], os.environ | {"KUBECONFIG": f"/proc/{os.getpid()}/fd/{kubeconfig}"})
