"""A cluster that runs as pods is saved, copied, lost and taken over. The tests are that story, in order."""

import pytest

from hostplane.api.cluster import HCP
from hostplane.kube import kinds
from hostplane.kube.objects import condition
from hostplane.operator.data import storage
from tests.backups.support import admits, assert_filled, fill, unpacked
from tests.lab import hosted, layout, nodes
from tests.lab.manifests import pod


@pytest.fixture(scope="module")
async def file(pods, tmp_path_factory):
    """A backup of `prod`, which has a worker."""
    path = tmp_path_factory.mktemp("backups") / "prod.backup"
    await pods("create", "prod")
    async with nodes.spare_nodes() as start, pods.client("prod") as client:
        await hosted.join(pods, "prod", await start("worker", add_ons=False))
        await fill(client)
        await hosted.ready(client, kinds.NODE, "worker")
        await pods("backup", "prod", "-o", path)
        yield path
    for name in ("prod", "staging", "heir"):
        await pods.attempt("delete", name, "--yes", "--no-wait")


async def test_it_opens_as_processes_on_an_older_etcd(file, own_home):
    own_home.env["HOSTPLANE_PROGRAMS"] = ""  # the catalog's etcd 3.4, where the pods have 3.5
    await own_home("create", "laptop", "--from-backup", file)
    async with own_home.client("laptop") as client:
        await assert_filled(client)
        assert await client.list_all(kinds.NODE) == []


async def test_a_clone_has_the_data_and_no_access_to_its_source(pods, file):
    await pods("clone", "prod", "staging")
    async with pods.client("staging") as client:
        await assert_filled(client)
        assert not await admits(await pods.config("prod"), certificate=client.config.certificate, key=client.config.key)
    await pods("delete", "staging", "--yes", "--no-wait")


async def test_after_a_take_over_the_worker_runs_new_pods(pods, file):
    async with pods.client("prod") as client:
        await pods("delete", "prod", "--yes")
        await pods("create", "heir", "--from-backup", file, "--take-over")
        await client.create(pod("new", "default", nodeName="worker"))
        await hosted.ready(client, kinds.POD, "new", "default")


async def test_with_no_destination_the_backup_before_an_upgrade_stays_in_etcd(pods, lab, file, tmp_path):
    await pods("upgrade", "heir", "--version", "1.34.99", "--no-wait")  # the backup comes before any image is needed
    saved = await hosted.until(lab.kube, HCP, "heir", "default", holds=lambda live: live["status"].get("backup"))
    assert "--before-upgrade" in condition(saved, "BackedUp")["message"]
    await pods("backup", "heir", "--before-upgrade", "-o", tmp_path / "before")
    header, pages = await unpacked(storage.read_file(tmp_path / "before"))
    assert header.version == layout.VERSION
    assert b"/registry/pods/default/new" in {entry.key for page in pages for entry in page}
