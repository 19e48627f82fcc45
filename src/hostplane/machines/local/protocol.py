"""What can be asked of a cluster's local network, as HTTP on a socket in its private folder."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO, Annotated, Any, TypeVar

import aiohttp
import msgspec

from hostplane import files
from hostplane.components.local_settings import MACHINES_SOCKET, NAME
from hostplane.errors import HostplaneError, InputError

T = TypeVar("T")


class Order(msgspec.Struct, frozen=True, kw_only=True):
    """A machine to be made."""

    name: str
    version: Annotated[str, msgspec.Meta(pattern=r"\A\d+\.\d+\.\d+\Z")]
    kubeconfig: str
    ca: str
    configuration: dict[str, Any]
    flags: list[str]

    def __repr__(self) -> str:
        return f"Order({self.name})"


class NetworkClient:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def addresses(self) -> dict[str, str]:
        """Of every machine, by uid."""
        return await self._ask("GET", "machines", dict[str, str])

    async def create(self, uid: str, order: Order) -> str:
        """The machine's address, once it has booted."""
        return await self._ask("PUT", f"machines/{uid}", str, msgspec.json.encode(order))

    async def delete(self, uid: str) -> None:
        await self._ask("DELETE", f"machines/{uid}", type(None))

    async def load(self, archive: IO[bytes]) -> list[str]:
        """The names of the archive's images, once every machine has them."""
        return await self._ask("POST", "images", list[str], _chunks(archive))

    async def _ask(self, method: str, path: str, answer: type[T], body: bytes | AsyncIterator[bytes] = b"") -> T:
        try:
            with files.opened(self._folder) as folder:  # a socket's path may have only 107 bytes
                connector = aiohttp.UnixConnector(f"/proc/self/fd/{folder}/{MACHINES_SOCKET}")
                async with (
                    aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
                    session.request(method, f"http://{NAME}/{path}", data=body) as response,
                ):
                    if not response.ok:
                        raise (InputError if response.status == 400 else HostplaneError)(await response.text())
                    return msgspec.json.decode(await response.read(), type=answer)
        except (aiohttp.ClientError, OSError):
            raise HostplaneError(f"the cluster's {NAME} program is not running") from None


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    """Given the file itself, aiohttp would announce a pipe's size as 0."""
    while chunk := file.read(2**20):
        yield chunk
