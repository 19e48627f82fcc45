import asyncio
import os
import signal

from hostplane.api.cluster import HCP, Spec
from hostplane.components.apiserver import ENCRYPTION_KEY
from hostplane.kube import config, kinds, waiting
from hostplane.kube.client import ApiError, Client
from hostplane.kube.objects import condition, decode_secret, encode_secret
from hostplane.management.home import MANAGEMENT, OPERATOR
from hostplane.operator.data import archive
from hostplane.pki.keyring import Keyring
from tests.support.waiting import PATIENCE


async def stream(items):
    for item in items:
        yield item


async def joined(chunks):
    return b"".join([chunk async for chunk in chunks])


def pieces(data, size):
    return stream(data[start : start + size] for start in range(0, len(data), size))


def header(**fields):
    usual = {"name": "source", "time": 0, "version": "1.34.3", "spec": Spec(), "infra_id": "abc", "endpoint": ""}
    keys = Keyring(symmetric_keys={ENCRYPTION_KEY: ["ab" * 32]})
    return archive.Header(**usual | {"as_pods": False, "ports": {}, "revision": 1, "keys": keys} | fields)


async def packed(pages, **fields):
    return await joined(archive.write(archive.Contents(header(**fields), stream(pages))))


async def unpacked(chunks):
    found, pages = await archive.Reader(chunks, "the file").contents()
    return found, [page async for page in pages]


async def fill(client):
    """What `assert_filled` looks for."""
    await client.create(kinds.CONFIG_MAP.new("note", "default", data={"text": "kept"}))
    await client.create(kinds.SECRET.new("password", "default", data=encode_secret({"word": "swordfish"})))


async def assert_filled(client):
    assert (await client.get(kinds.CONFIG_MAP, "note", "default"))["data"] == {"text": "kept"}
    assert decode_secret(await client.get(kinds.SECRET, "password", "default")) == {"word": b"swordfish"}


async def admits(server, **credentials):
    """Whether the cluster that the Config `server` leads to takes these credentials."""
    access = config.Config(server.server, server.ca, server_name=server.server_name, **credentials)
    async with Client(access) as client:
        try:
            return bool(await client.request("GET", "/api"))
        except ApiError as error:
            if error.status != 401:
                raise
            return False


async def until_condition(hostplane, name, type_, reason):
    async with asyncio.timeout(PATIENCE), hostplane.client() as client:
        live = await waiting.until(
            client, HCP, name, "default", holds=lambda r: condition(r, type_).get("reason") == reason
        )
    return condition(live, type_)


async def kill_operator(hostplane):
    os.kill((await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid, signal.SIGKILL)
