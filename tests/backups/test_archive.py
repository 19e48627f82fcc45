"""The backup file, and what becomes of one that is not as it was written."""

import asyncio
import hashlib
import os
import threading
import zlib
from contextlib import suppress

import msgspec
import pyrage
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostplane.errors import HostplaneError, InputError
from hostplane.operator.data import adapting, age, archive, inheriting
from hostplane.operator.data.archive import Entry
from tests.backups.support import header, joined, packed, pieces, stream, unpacked
from tests.support.waiting import eventually

TITLE = b"hostplane backup, format 0001\n"
PAGES = [[Entry(b"/registry/a", b"one"), Entry(b"/registry/b", b"two", 60)], [Entry(b"/registry/c", b"")]]
KEY = age.new_identity()

entries = st.builds(Entry, st.binary().map(archive.PREFIX.__add__), st.binary(), st.integers(0, 2**32))
anything = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def forged(*frames):
    """With a checksum that matches, whatever the frames hold."""
    body = TITLE + b"".join(len(each).to_bytes(4) + each for each in map(zlib.compress, frames)) + bytes(4)
    return stream([body, hashlib.sha256(body).digest()])


def opened(data, *keys):
    return age.decrypted(pieces(data, 2**16), keys, "the file", "--identity")


@given(st.lists(st.lists(entries, max_size=4), max_size=4), st.integers(1, 500))
async def test_what_is_written_is_read_however_it_is_cut_up(pages, size):
    assert await unpacked(pieces(await packed(pages), size)) == (header(), pages)


async def test_every_truncation_and_every_altered_byte_is_refused():
    whole = await packed(PAGES)
    cut = [whole[:length] for length in range(len(whole))]
    altered = [whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for at in range(len(whole)) for bit in (1, 128)]
    for data in (*cut, *altered, whole + b"\n", whole * 2):
        with pytest.raises(InputError, match=r"^the file "):
            await unpacked(stream([data]))


@settings(max_examples=60)
@given(st.sampled_from(archive.Header.__struct_fields__), anything, anything | st.lists(entries), st.binary())
async def test_a_forged_file_is_read_or_refused_but_never_crashes(field, value, page, noise):
    good = msgspec.to_builtins(header())
    for frames in ([good | {field: value}], [good, page], [noise], [good, noise]):
        with suppress(InputError):
            found, _ = await unpacked(forged(*(f if f is noise else msgspec.msgpack.encode(f) for f in frames)))
            inheriting.check_keys(found, take_over=False)
            assert found.infra_id.replace("-", "").isalnum()


@given(st.sampled_from([b"secrets/a/b", b"services/specs/a/b", b"persistentvolumes/a"]), st.binary(), st.booleans())
def test_a_forged_object_is_adapted_or_refused(key, value, wrapped):
    value = b"k8s\0\x12" + bytes([len(value) % 128]) + value if wrapped else value
    with suppress(InputError):
        adapted = adapting.Adapter(header().keys, header().keys, detach=True).adapt(Entry(archive.PREFIX + key, value))
        assert adapted is None or adapted.value.startswith(b"k8s\0")


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        ([[b"/registry/a", bytes(archive.MAX_FRAME_BYTES)]], "too long"),
        ([[b"/registry/a", b""]] * (archive.MAX_ENTRIES + 1), "length <= 4096"),
        ([[b"/hostplane/loaded", b"1"]], "not Kubernetes'"),
    ],
)
async def test_limits(page, problem):
    with pytest.raises(InputError, match=problem):
        await unpacked(forged(*map(msgspec.msgpack.encode, [header(), page])))


async def test_a_newer_format_is_named():
    with pytest.raises(InputError, match="format 2, from a newer hostplane"):
        await unpacked(stream([(await packed(PAGES)).replace(b"0001", b"0002", 1)]))


def test_keys_that_would_not_load_are_refused_for_a_take_over():
    with pytest.raises(InputError, match="not usable"):
        inheriting.check_keys(header(), take_over=True)


@pytest.mark.parametrize("size", [0, 10, 2**16, 3 * 2**20 + 1])
async def test_encrypted_it_is_an_ordinary_age_file(size):
    plain, other = os.urandom(size), age.new_identity()
    sealed = await joined(age.encrypted(pieces(plain, 700_000), [age.recipient_of(KEY), age.recipient_of(other)]))
    assert pyrage.decrypt(sealed, [pyrage.x25519.Identity.from_str(other)]) == plain
    assert await joined(opened(sealed, age.new_identity(), KEY)) == plain


async def test_an_encrypted_file_needs_its_key_and_must_be_whole():
    sealed = await joined(age.encrypted(stream([await packed(PAGES)]), [age.recipient_of(KEY)]))
    endless_header = b"age-encryption.org/v1\n" + b"-> x\n" + (b"A" * 64 + b"\n") * 10_000
    for data, keys, problem in [
        (sealed, [], "give its age key with --identity"),
        (sealed, [age.new_identity()], "another key"),
        (sealed[:-1], [KEY], "damaged"),
        (sealed[:40], [KEY], "damaged"),
        (endless_header, [KEY], "too long"),
    ]:
        with pytest.raises(InputError, match=problem):
            await unpacked(opened(data, *keys))


async def test_a_failing_source_fails_the_encryption_and_ends_its_thread():
    async def failing():
        yield bytes(2**20)
        raise HostplaneError("etcd went away")

    await asyncio.to_thread(int)
    before = set(threading.enumerate())
    with pytest.raises(HostplaneError, match="etcd went away"):
        await joined(age.encrypted(failing(), [age.recipient_of(KEY)]))
    await eventually(lambda: set(threading.enumerate()) <= before)


def test_identity_files_as_editors_save_them():
    assert age.identities(f"\ufeff# created: today\r\n\r\n{KEY} \r\n".encode(), "key.txt") == [KEY]
    for text in ("", "# none", KEY[:-1], age.recipient_of(KEY)):
        with pytest.raises(InputError, match="must hold age keys") as refusal:
            age.identities(text.encode(), "key.txt")
        assert KEY[20:40] not in str(refusal.value)
