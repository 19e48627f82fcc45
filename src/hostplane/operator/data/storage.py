"""Places where backups are kept, how they are named there, and which are old enough to go."""

import asyncio
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from hostplane import files
from hostplane.errors import InputError
from hostplane.operator.data.archive import Chunks

_CHUNK = 2**20


class Storage(Protocol):
    def locate(self, path: str) -> str:
        """For people."""

    async def put(self, path: str, chunks: Chunks) -> None:
        """It appears whole or not at all."""

    def get(self, path: str) -> Chunks: ...

    async def names(self, folder: str) -> list[str]: ...

    async def delete(self, path: str) -> None: ...


def file_name(moment: float, cluster_id: str, occasion: str, *, encrypted: bool) -> str:
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(moment))
    return f"{stamp}-{cluster_id}-{occasion}.backup{'.age' if encrypted else ''}"


def expired(names: Iterable[str], newest: str, keep: int) -> list[str]:
    """Only of the same cluster and occasion as `newest`: a namesake never removes its predecessor's backups."""
    series = re.escape(newest.partition("-")[2].removesuffix(".age"))
    ours = re.compile(rf"(\.)?\d{{8}}T\d{{6}}Z-{series}(?(1)\..+|(\.age)?)")
    others = sorted((name for name in names if name != newest and ours.fullmatch(name)), reverse=True)
    unfinished = [name for name in others if name.startswith(".")]
    return [name for name in others if name not in unfinished][keep - 1 :] + unfinished


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def locate(self, path: str) -> str:
        return str(self._root / path)

    async def put(self, path: str, chunks: Chunks) -> None:
        for folder in reversed(Path(path).parents):
            files.private_folder(self._root / folder)
        await write_file(self._root / path, chunks)

    def get(self, path: str) -> Chunks:
        return read_file(self._root / path)

    async def names(self, folder: str) -> list[str]:
        return [each.name for each in (self._root / folder).iterdir()]

    async def delete(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)


async def write_file(path: Path, chunks: Chunks) -> None:
    with files.replacing(path) as file:
        async for chunk in chunks:
            await asyncio.to_thread(file.write, chunk)
        file.flush()
        await asyncio.to_thread(os.fsync, file)  # so that the one in `replacing` holds up nothing


async def read_file(path: Path) -> Chunks:
    try:
        with path.open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, _CHUNK):
                yield chunk
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
