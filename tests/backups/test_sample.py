"""A backup as format 1 wrote it, with placeholders for keys. It is never edited: every later release must open it."""

import zlib
from pathlib import Path

import msgspec

from hostplane.components.apiserver import ENCRYPTION_KEY
from hostplane.kube.applier import covers
from hostplane.operator.data import adapting, storage
from tests.backups.support import header, unpacked

SAMPLE = Path(__file__).parents[1] / "formats" / "backup-1.backup"


async def test_no_field_of_its_header_is_lost():
    first_frame = SAMPLE.read_bytes().partition(b"\n")[2][4:]
    written = msgspec.msgpack.decode(zlib.decompressobj().decompress(first_frame))
    found, _ = await unpacked(storage.read_file(SAMPLE))
    assert covers(msgspec.msgpack.decode(msgspec.msgpack.encode(found)), written)
    assert (found.name, found.version, found.rotation.step) == ("prod", "1.34.3", "reissue")
    assert bytes.fromhex(found.keys.symmetric(ENCRYPTION_KEY)[0]) == b"placeholder encryption key no. 1"


async def test_its_objects_reach_a_new_cluster_and_its_older_key_opens_a_secret():
    found, pages = await unpacked(storage.read_file(SAMPLE))
    receiver = header().keys
    adapter = adapting.Adapter(found.keys, receiver, detach=True)
    note, event, secret = (adapter.adapt(entry) for page in pages for entry in page)
    assert (note.key, note.value[-4:], note.ttl) == (b"/registry/configmaps/default/note", b"kept", 0)
    assert (event.key, event.ttl) == (b"/registry/events/default/note.1", 3000)
    [(mark, box)] = adapting._boxes(receiver).items()
    assert b"swordfish" in box.decrypt(secret.value.removeprefix(mark))
