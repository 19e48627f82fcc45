import asyncio

import pytest
from yarl import URL

from hostplane.api.cluster import HCP
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client, UnreachableError
from hostplane.kube.objects import condition, is_true
from tests.support.observing import processes_under


@pytest.fixture(scope="module")
async def name(hostplane):
    async with hostplane.cluster(version="1.33") as name, hostplane.client(name) as kube:
        await kube.create(kinds.SECRET.new("kept", "default", stringData={"key": "value"}))
        yield name


@pytest.fixture(scope="module")
async def until(hostplane, name):
    async with hostplane.client() as management:
        yield lambda holds: waiting.until(management, HCP, name, "default", holds=holds)


def is_asleep(resource):
    return condition(resource, "Ready")["reason"] == "Asleep"


async def read_once(config):
    """On a new connection, with no second try."""
    async with Client(config, timeout=100) as kube:
        return (await kube.get(kinds.SECRET, "kept", "default"))["data"]


async def test_it_sleeps_through_probes_and_answers_every_caller_while_it_wakes(hostplane, name, until):
    config, folder = await hostplane.config(name), hostplane.home / "clusters" / await hostplane.group(name)
    await hostplane("sleep", name)
    assert processes_under(folder) == []
    await hostplane.kill_operator()
    for noise in (b"", b"GET / HTTP/1.0\r\n\r\n"):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(config.server).port)
        writer.write(noise)
        writer.write_eof()
        assert await reader.read() == b""
        writer.close()
    assert is_asleep(await hostplane.resource(name))

    async def call(after):
        await asyncio.sleep(after)
        return await read_once(config)

    assert await asyncio.gather(*(call(index / 10) for index in range(30))) == [{"key": "dmFsdWU="}] * 30
    await until(lambda resource: is_true(resource, "Ready"))
    operator = processes_under(hostplane.home / "clusters/management/operator")[0]
    assert URL(config.server).port not in [
        each.laddr.port for each in operator.net_connections() if each.status == "LISTEN"
    ]


async def test_asleep_it_can_be_upgraded_renewed_and_kept_from_waking(hostplane, name):
    config = await hostplane.config(name)
    await hostplane.apply(name, asleep=True, wakeOnRequest=False)
    with pytest.raises(UnreachableError):
        await read_once(config)
    await hostplane("upgrade", name, "--version", "1.34")
    await hostplane("rotate", name)
    resource = await hostplane.resource(name)
    assert (is_asleep(resource), resource["status"]["version"]) == (True, "1.34.3")
    assert (await hostplane.config(name)).certificate != config.certificate
    await hostplane("wake", name)
    assert await read_once(await hostplane.config(name)) == {"key": "dmFsdWU="}


async def test_it_sleeps_by_itself_only_when_idle_and_without_other_workers(hostplane, name, until):
    await hostplane.apply(name, sleepAfter="4s")
    async with hostplane.client(name) as kube:
        await kube.create(kinds.NODE.new("by-hand"))
        refusing = await until(lambda resource: condition(resource, "CanSleep"))
        assert "by-hand" in condition(refusing, "CanSleep")["message"]
        await kube.delete(kinds.NODE, "by-hand")
        before = await hostplane.programs(name)
        for _ in range(24):
            await kube.list_all(kinds.NAMESPACE)
            await asyncio.sleep(0.25)
    assert await hostplane.programs(name) == before
    await until(is_asleep)


async def test_a_ttl_deletes_it_even_asleep(hostplane, name):
    config = await hostplane.config(name)
    await hostplane.apply(name, "--no-wait", asleep=True, ttl="1s")
    async with hostplane.client() as management:
        await waiting.until_gone(management, HCP, name, "default")
    with pytest.raises(UnreachableError):
        await read_once(config)
