"""Image archives as users have them: from `docker save`, or in the OCI layout, compressed or not."""

import shutil
import tarfile
import zlib
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import Path
from typing import IO, TypeVar, cast

import msgspec

from hostplane.errors import InputError

T = TypeVar("T")

_MAX_INDEX = 4 * 2**20


class _Saved(msgspec.Struct):
    tags: list[str] | None = msgspec.field(name="RepoTags", default=None)


class _Manifest(msgspec.Struct):
    annotations: dict[str, str] = {}


class _Index(msgspec.Struct):
    manifests: list[_Manifest] = []


def unpack(source: IO[bytes], target: Path) -> list[str]:
    """Write the archive as a plain tar, which is all that containerd reads, and return the names of its images."""
    try:
        with tarfile.open(fileobj=source) as tar, target.open("wb") as plain:
            decompressed = cast(IO[bytes], tar.fileobj)
            decompressed.seek(0)
            shutil.copyfileobj(decompressed, plain)
        with tarfile.open(target) as tar:
            names = _names(tar)
    except (tarfile.TarError, EOFError, BadGzipFile, zlib.error, LZMAError):
        raise InputError("it is not a tar archive, or it is cut short") from None
    except msgspec.DecodeError as error:
        raise InputError(f"its list of images is damaged: {error}") from None
    if not names:
        raise InputError("it holds no named image: make it with `docker save NAME:TAG`")
    return names


def _names(tar: tarfile.TarFile) -> list[str]:
    names = [tag for saved in _read(tar, "manifest.json", list[_Saved]) for tag in saved.tags or []]
    for manifest in _read(tar, "index.json", _Index).manifests if not names else []:
        notes = manifest.annotations
        name = notes.get("io.containerd.image.name") or notes.get("org.opencontainers.image.ref.name", "")
        if set(name) & set("/:@"):  # or else it is a bare tag
            names.append(name)
    return list(dict.fromkeys(names))


def _read(tar: tarfile.TarFile, name: str, shape: type[T]) -> T:
    for member in tar.getmembers():
        if member.isfile() and member.name.removeprefix("./") == name and (file := tar.extractfile(member)):
            return msgspec.json.decode(file.read(_MAX_INDEX), type=shape)
    return shape()
