"""Running a node in a cluster's network, for as long as this process lives."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from hostplane.components.local_settings import GATEWAY, NODES, PAUSE_IMAGE
from hostplane.errors import HostplaneError
from hostplane.machines.local.network import BRIDGE, NAMESERVER, Network
from hostplane.machines.node import Node, NodeSpec
from hostplane.programs import logs, processes

_STOP_SECONDS = 8


def spec(name: str, address: str, kubelet: Path) -> NodeSpec:
    return NodeSpec(
        name=name,
        bridge=BRIDGE,
        address=f"{address}/{NODES.prefixlen}",
        gateway=GATEWAY,
        kubelet=str(kubelet),
        nameservers=(NAMESERVER,),
        pause_image=PAUSE_IMAGE,
        masquerade=False,
    )


@asynccontextmanager
async def running(node: Node, network: Network) -> AsyncIterator[processes.Process]:
    """The node is up when the block begins, and nothing of it runs once the block has ended."""
    await node.stop()  # what an earlier, killed program left
    log = node.folder.var_log / "init.log"
    log.unlink(missing_ok=True)
    with network.entered():
        child = processes.detach([*node.command, str(os.getpid())], {}, Path("/"), log)
    process = processes.Process(child.pid, child)
    try:
        while not node.is_up:
            if process.ended.is_set():
                raise HostplaneError(f"{node.spec.name} did not start: {logs.last_words(logs.tail(log))}")
            await asyncio.sleep(0.02)
        yield process
    finally:
        await process.stop(_STOP_SECONDS)
        with network.entered():
            node.disconnect()
        await node.stop()
