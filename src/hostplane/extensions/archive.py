"""A chart's tarball. It is checked here before Helm sees it, and never unpacked to a disk."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping

from hostplane.errors import InputError

MAX_UNPACKED_BYTES = 32 * 2**20
MAX_FILES = 5000

_PACKED_SUBCHART = re.compile(r"(charts/[^/]+/)*charts/[^/]+\.tgz")
_MAX_NESTING = 10

Files = dict[str, bytes]


def read(archive: bytes) -> Files:
    """Its files by their path within the chart, with packed subcharts as if they were folders."""
    files: Files = {}
    pending, room = [("", archive)], MAX_UNPACKED_BYTES
    try:
        while pending:
            prefix, packed = pending.pop()
            room -= len(plain := gzip.GzipFile(fileobj=io.BytesIO(packed)).read(room + 1))
            if room < 0:
                raise InputError(f"the chart unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")
            for path, content in _members(plain):
                files[prefix + path] = content
                if len(files) > MAX_FILES or prefix.count("charts/") > _MAX_NESTING:
                    raise InputError(f"the chart has over {MAX_FILES} files, or subcharts over {_MAX_NESTING} deep")
                if _PACKED_SUBCHART.fullmatch(path):
                    pending.append((f"{prefix}{path.removesuffix('.tgz')}/", content))
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise InputError(f"the chart is not a whole gzipped tarball: {error}") from None
    if "Chart.yaml" not in files:
        raise InputError("the chart has no Chart.yaml in its top folder")
    return {path: content for path, content in files.items() if not _PACKED_SUBCHART.fullmatch(path)}


def write(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same bytes."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for path, content in sorted(files.items()):
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(plain.getvalue(), mtime=0)


def without_times(archive: bytes) -> bytes:
    """`helm package` stamps what it packs, which would make an unchanged chart look new."""
    read(archive)
    return write(dict(_members(gzip.decompress(archive))))


def _members(plain: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as tar:
        for member in tar:
            parts = member.name.replace("\\", "/").split("/")
            if ".." in parts or not parts[0]:
                raise InputError(f"the path {member.name[:200]!r} escapes the chart's archive")
            if member.isdir():
                continue
            if member.issparse() or not (member.isfile() and (content := tar.extractfile(member))):
                raise InputError(f"{member.name[:200]!r} in the chart's archive is a link or a special file")
            yield "/".join(parts[1:]), content.read()
