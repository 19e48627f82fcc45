"""What outlasts a SIGKILL of a cluster's network and its machines together: their cgroups."""

from pathlib import Path

from hostplane.components.local_settings import NAME
from hostplane.kube.tasks import settle
from hostplane.machines.node import Node
from hostplane.programs.program import Folder


async def clear(*clusters: Path) -> None:
    """Stop the machines in these clusters' folders, and remove all that they held but their data."""
    records = [record for each in clusters for record in _records(Folder(each, NAME).data)]
    await settle(Node(record.parent).stop() for record in records)


def _records(data: Path) -> list[Path]:
    return [*data.glob("images/cgroups.json"), *data.glob("machines/*/cgroups.json")]
