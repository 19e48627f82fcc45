"""What outlasts a SIGKILL of a cluster's network and its machines together: their cgroups."""

import asyncio
from pathlib import Path

from hostplane.components.local_settings import NAME
from hostplane.kube.tasks import settle
from hostplane.machines.node import Node, enclosure
from hostplane.programs.program import Folder


async def stop(*clusters: Path) -> None:
    """Once these clusters' programs have ended: wait for machines that are still stopping, and clear up after all."""
    await settle(Node(folder).stop() for cluster in clusters for folder in _started(cluster))


async def release(cluster: Path) -> None:
    """Before its folder is deleted. A machine that still runs clears up after itself."""
    killed = [folder for folder in _started(cluster) if enclosure.runner(folder) is None]
    await settle(asyncio.to_thread(enclosure.release, folder) for folder in killed)


def _started(cluster: Path) -> list[Path]:
    data = Folder(cluster, NAME).data
    return [record.parent for place in ("images", "machines/*") for record in data.glob(f"{place}/cgroups.json")]
