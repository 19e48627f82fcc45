"""An empty etcd database that starts at a chosen revision.

Clients of a cluster that is taken over still watch from its last resourceVersion, and would see no change until the new
etcd had counted that far. No request moves etcd's revision ahead, but etcd resumes from its last compaction. So this
database claims one, and every older watch is told to list again. It is what `etcdutl --mark-compacted` does.
"""

import struct

PATH = "member/snap/db"

# bbolt's file format, version 2: two meta pages, a list of free pages and the root bucket's leaf.
_PAGE_SIZE, _PAGES, _FREELIST_PAGE, _ROOT_PAGE = 4096, 4, 2, 3
_LEAF, _META, _FREELIST = 0x02, 0x04, 0x10
_MAGIC, _VERSION = 0xED0CDAED, 2
_BUCKET = 1


def database(revision: int) -> bytes:
    compaction = _leaf(0, b"finishedCompactRev", struct.pack(">QcQ", revision, b"_", 0))
    inline_bucket = struct.pack("=QQ", 0, 0) + compaction
    pages = [_meta(0), _meta(1), _page(_FREELIST_PAGE, _FREELIST), _leaf(_ROOT_PAGE, b"meta", inline_bucket, _BUCKET)]
    return b"".join(page.ljust(_PAGE_SIZE, b"\0") for page in pages)


def _page(number: int, kind: int, elements: int = 0) -> bytes:
    return struct.pack("=QHHI", number, kind, elements, 0)


def _leaf(number: int, key: bytes, value: bytes, flags: int = 0) -> bytes:
    element = struct.Struct("=IIII")
    return _page(number, _LEAF, 1) + element.pack(flags, element.size, len(key), len(value)) + key + value


def _meta(number: int) -> bytes:
    fields = struct.pack("=IIIIQQQQQ", _MAGIC, _VERSION, _PAGE_SIZE, 0, _ROOT_PAGE, 0, _FREELIST_PAGE, _PAGES, number)
    fnv1a = 0xCBF29CE484222325
    for byte in fields:
        fnv1a = (fnv1a ^ byte) * 0x100000001B3 % 2**64
    return _page(number, _META) + fields + struct.pack("=Q", fnv1a)
