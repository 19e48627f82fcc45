"""Against etcd alone. HOSTPLANE_PROGRAMS chooses another version of it."""

import os
import subprocess

import pytest

from hostplane.components import etcd_seed
from hostplane.errors import HostplaneError
from hostplane.kube.config import Config, url
from hostplane.operator.data import gateway, in_etcd, loading, snapshot
from hostplane.operator.data.adapting import Adapter
from hostplane.operator.data.archive import PREFIX, Entry
from hostplane.programs import catalog
from hostplane.runtimes import seeding
from hostplane.runtimes.processes import ports
from tests.backups.support import header, joined, pieces, stream
from tests.support.waiting import eventually

FIRST_REVISION = 10**14
AS_IT_IS = Adapter(header().keys, header().keys, detach=False)


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("etcd")
    seeding.plant(folder / etcd_seed.PATH, etcd_seed.database(FIRST_REVISION))
    client, peer = (url(ports.LOOPBACK, ports.claim(folder), "http") for _ in range(2))
    urls = [f"--listen-client-urls={client}", f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}"]
    program = (await catalog.ensure(["etcd"]))["etcd"].path
    with subprocess.Popen([program, f"--data-dir={folder}", *urls], stderr=subprocess.DEVNULL) as process:
        try:
            async with gateway.Etcd(Config(client)) as etcd:
                await eventually(etcd.revision)
                yield etcd
        finally:
            process.kill()


@pytest.fixture
async def etcd(server):
    await loading.reset(server)
    return server


async def held(etcd, revision=None):
    return [each async for page in etcd.scan(PREFIX, revision or await etcd.revision()) for each in page]


async def test_keys_of_every_size_are_loaded_and_read_at_one_revision(etcd):
    sizes = [10] * 700 + [1_500_000] * 5 + [0] * 300
    entries = [Entry(b"/registry/%04d" % index, os.urandom(size), index % 2 * 60) for index, size in enumerate(sizes)]
    await loading.load(etcd, stream([entries]), AS_IT_IS)
    revision = await etcd.revision()
    assert revision > FIRST_REVISION
    await etcd.change(gateway.delete({"key": entries[-1].key}), gateway.put(entries[900].key, b"later"))
    found = await held(etcd, revision)
    assert [Entry(each.key, each.value, 60 * bool(each.lease)) for each in found] == entries
    assert 60 <= await etcd.time_to_live(found[1].lease) <= 3600


async def test_of_two_loads_one_wins_whole_and_is_never_overwritten(etcd):
    async def overtaken():
        yield [Entry(b"/registry/first", b"1")]
        await loading.load(etcd, stream([[Entry(b"/registry/second", b"2")]]), AS_IT_IS)
        yield [Entry(b"/registry/late", b"1")]

    with pytest.raises(HostplaneError, match="another command"):
        await loading.load(etcd, overtaken(), AS_IT_IS)
    await loading.load(etcd, stream([[Entry(b"/registry/third", b"3")]]), AS_IT_IS)
    assert [each.key for each in await held(etcd)] == [b"/registry/second"]


async def test_others_can_tell_that_a_backup_is_reading(etcd):
    pages = snapshot._pages(etcd, await etcd.revision())
    await anext(pages)
    assert await snapshot.is_being_taken(etcd)
    async for _ in pages:
        pass
    assert not await snapshot.is_being_taken(etcd)


async def test_a_backup_in_etcd_replaces_the_last_and_leaves_room(etcd):
    for content in (os.urandom(3 * 2**20), os.urandom(2**20)):
        await in_etcd.put(etcd, pieces(content, 900_000), quota=2**30)
        assert await joined(in_etcd.get(etcd)) == content
    with pytest.raises(HostplaneError, match="no room"):
        await in_etcd.put(etcd, pieces(content, 900_000), quota=(await etcd.status()).db_size_in_use)


async def test_compaction_and_defragmentation_give_space_back(etcd):
    for _ in range(8):
        await etcd.change(gateway.put(b"churn", bytes(2**20)))
    before = await etcd.status()
    for _ in range(2):  # the API server may have been first
        await etcd.compact(before.header.revision)
    await etcd.defragment()
    assert (await etcd.status()).db_size < before.db_size - 6 * 2**20
    assert await etcd.alarms() == []
