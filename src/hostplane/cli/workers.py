from hostplane.cli.target import Target
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object


async def prepare(target: Target, version: str) -> Object:
    """The fields that a new cluster's spec needs in order to have workers. It fails if they cannot be had here."""
    raise NotImplementedError


async def add(target: Target, client: Client, resource: Object, count: int, timeout: float | None) -> None:
    """Give a Ready cluster its workers, and wait for them."""
    raise NotImplementedError
