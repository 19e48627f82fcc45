"""One cluster with a small quota. The tests fill it."""

import os
from base64 import b64encode
from functools import partial

import pytest

from hostplane.api.cluster import HCP
from hostplane.kube import kinds
from hostplane.kube.client import ApiError
from hostplane.kube.objects import Key, condition
from tests.backups.support import until_condition
from tests.support.waiting import eventually


def quota(mebibytes):
    return {"components": {"etcd": {"extraArgs": {"quota-backend-bytes": mebibytes * 2**20}}}}


def blob(name):
    return kinds.CONFIG_MAP.new(name, "default", binaryData={"blob": b64encode(os.urandom(500_000)).decode()})


@pytest.fixture(scope="module")
async def name(hostplane):
    async with hostplane.cluster(**quota(12)) as made:
        yield made


@pytest.fixture(scope="module")
async def client(hostplane, name):
    async with hostplane.client(name) as inside:
        yield inside


@pytest.fixture(scope="module")
async def soon(hostplane, name):
    """`eventually`, with changes to the resource that bring the operator's next check forward."""

    async def nudged(check):
        nudge = {"metadata": {"annotations": {"nudge": os.urandom(4).hex()}}}
        return await check(await management.patch(HCP, Key("default", name), nudge))

    async with hostplane.client() as management:
        yield lambda check: eventually(partial(nudged, check))


async def write_until_refused(client, names):
    async def write():
        for name in names:
            await client.apply(blob(name))

    with pytest.raises(ApiError, match="database space exceeded"):
        await write()


async def test_history_that_fills_etcd_is_cleared_with_no_help(client, soon):
    await write_until_refused(client, ["churn"] * 500)
    assert await soon(lambda _: client.apply(blob("churn")))


async def test_writes_resume_once_objects_are_deleted(client, soon):
    await write_until_refused(client, (f"blob-{index}" for index in range(500)))

    async def make_room(_):
        for index in range(10):
            await client.delete(kinds.CONFIG_MAP, f"blob-{index}", "default")
        return await client.apply(blob("again"))

    assert await soon(make_room)


async def test_an_alarm_that_stays_shows_in_status_until_the_quota_is_raised(hostplane, name, client, soon, tmp_path):
    async def alarmed(resource):
        if condition(resource, "Ready")["reason"] == "QuotaExceeded":
            return condition(resource, "EtcdHasSpace")
        await client.apply(kinds.CONFIG_MAP.new("small", "default", data={"new": os.urandom(4).hex()}))
        return None

    for index in range(5):
        await soon(lambda _, index=index: client.apply(blob(f"blob-{index}")))
    await hostplane.apply(name, "--no-wait", **quota(2))
    assert "quota of 2 MiB" in (await soon(alarmed))["message"]
    await hostplane("backup", name, "-o", tmp_path / "full")
    await hostplane.apply(name, **quota(64))
    await until_condition(hostplane, name, "EtcdHasSpace", "BelowQuota")
    await client.apply(blob("more"))
