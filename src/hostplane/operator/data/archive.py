"""The backup file: a title line with the format's number, frames, and the SHA-256 of all that.

A frame is its length in four bytes and a zlib stream of MessagePack. The first holds the Header, the others hold
Entries, and one of length zero ends them. Entries are etcd's keys rather than its database, so any etcd can take them.
"""

import asyncio
import hashlib
import re
import zlib
from collections.abc import AsyncIterator
from typing import Annotated, NamedTuple, TypeVar

import msgspec

from hostplane.api import versions
from hostplane.api.cluster import Spec
from hostplane.components.progress import KeyRotation
from hostplane.errors import InputError
from hostplane.pki.keyring import Keyring

T = TypeVar("T")

FORMAT = 1
PREFIX = b"/registry/"  # all that an API server stores
MAX_ENTRIES = 4096
MAX_FRAME_BYTES = 6 * 2**20
_MAX_HEADER_BYTES = 2**20  # as much as the Secret with a cluster's record can hold
_TITLE = b"hostplane backup, format %04d\n"

Chunks = AsyncIterator[bytes]


class Header(msgspec.Struct, kw_only=True):
    name: str
    time: float
    version: Annotated[str, msgspec.Meta(pattern=versions.PATTERN)]
    spec: Spec
    infra_id: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9][-a-z0-9]{0,62}\Z")]
    endpoint: str
    as_pods: bool
    ports: dict[str, Annotated[int, msgspec.Meta(ge=1, le=65535)]]
    """Those that workers and users call."""
    revision: int
    keys: Keyring
    rotation: KeyRotation | None = None
    """One that was under way, which a successor finishes."""


class Entry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    key: bytes
    value: bytes
    ttl: Annotated[int, msgspec.Meta(ge=0, le=2**32)] = 0
    """The seconds that it had left, if it expires."""


class Contents(NamedTuple):
    header: Header
    pages: AsyncIterator[list[Entry]]


_HEADER = msgspec.msgpack.Decoder(Header)
_PAGE = msgspec.msgpack.Decoder(Annotated[list[Entry], msgspec.Meta(max_length=MAX_ENTRIES)])


async def write(contents: Contents) -> Chunks:
    start = _TITLE % FORMAT + _frame(contents.header)
    checksum = hashlib.sha256(start)
    yield start
    async for page in contents.pages:
        frame = await asyncio.to_thread(_frame, page)
        checksum.update(frame)
        yield frame
    checksum.update(end := bytes(4))
    yield end + checksum.digest()


def _frame(content: object) -> bytes:
    packed = zlib.compress(msgspec.msgpack.encode(content), level=1)
    return len(packed).to_bytes(4) + packed


class Reader:
    """Nothing that it gives can be trusted to be whole until its pages have ended without an error."""

    def __init__(self, chunks: Chunks, source: str) -> None:
        self._chunks, self._source = chunks, source
        self._pending = bytearray()
        self._hash = hashlib.sha256()
        self.checksum = ""
        """Set once the last page is read."""

    async def contents(self) -> Contents:
        await self._fill(length := len(_TITLE % FORMAT))
        title = re.fullmatch(_TITLE.replace(b"%04d", rb"(\d{4})"), bytes(self._pending[:length]))
        if not title or int(title[1]) == 0:
            raise InputError(f"{self._source} is not a hostplane backup")
        if (found := int(title[1])) > FORMAT:
            raise InputError(
                f"{self._source} has format {found}, from a newer hostplane; this one reads up to {FORMAT}"
            )
        await self._take(length)
        if (header := await self._frame(_HEADER, _MAX_HEADER_BYTES)) is None:
            raise self._damaged("it has no header")
        return Contents(header, self._pages())

    async def _pages(self) -> AsyncIterator[list[Entry]]:
        while (page := await self._frame(_PAGE, MAX_FRAME_BYTES)) is not None:
            if not all(entry.key.startswith(PREFIX) for entry in page):
                raise self._damaged("it holds a key that is not Kubernetes'")
            yield page
        expected = self._hash.digest()
        if await self._take(len(expected)) != expected:
            raise self._damaged("its checksum does not match")
        if await self._fill(1):
            raise self._damaged("something follows its end")
        self.checksum = expected.hex()

    async def _frame(self, decoder: "msgspec.msgpack.Decoder[T]", limit: int) -> T | None:
        if (length := int.from_bytes(await self._take(4))) == 0:
            return None
        if length > limit:
            raise self._damaged("a frame is too long")
        inflater = zlib.decompressobj()
        try:
            plain = inflater.decompress(await self._take(length), limit)
            if not inflater.eof:
                raise self._damaged("a frame is incomplete or too long")
            return decoder.decode(plain)
        except msgspec.ValidationError as error:
            raise InputError(f"{self._source} is damaged, or from a newer hostplane: {error}") from None
        except (zlib.error, msgspec.DecodeError, ValueError, RecursionError):
            raise self._damaged("a frame cannot be read") from None

    async def _take(self, length: int) -> bytearray:
        if not await self._fill(length):
            raise self._damaged("it is cut short")
        taken = self._pending[:length]
        del self._pending[:length]
        self._hash.update(taken)
        return taken

    async def _fill(self, length: int) -> bool:
        while len(self._pending) < length:
            if (chunk := await anext(self._chunks, None)) is None:
                return False
            self._pending += chunk
        return True

    def _damaged(self, how: str) -> InputError:
        return InputError(f"{self._source} is damaged: {how}")
