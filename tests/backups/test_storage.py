"""Backups that the operator makes, and the places where they go."""

import os
from pathlib import Path

import pytest
from aiohttp import web

from hostplane.api.backup import S3, AzureBlob
from hostplane.api.cluster import HCP
from hostplane.api.model import Reference
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import Key, dig, encode_secret
from hostplane.operator.data import age, buckets, storage
from tests.backups.seaweed import BUCKET, CREDENTIALS, seaweedfs
from tests.backups.support import assert_filled, fill, joined, pieces, stream, unpacked, until_condition
from tests.support.waiting import eventually

KEY = age.new_identity()
SECRET = Reference("s3")


@pytest.fixture(scope="module")
async def endpoint(tmp_path_factory):
    async with seaweedfs(tmp_path_factory.mktemp("seaweed")) as url:
        yield url


@pytest.fixture
async def odd_server():
    """Starts servers that answer as no S3 would. Each gives its URL and the requests that it has had."""
    runners = []

    async def start(answer, host="127.0.0.1"):
        async def handle(request):
            requests.append(request)
            return answer(request)

        requests = []
        runners.append(runner := web.ServerRunner(web.Server(handle)))
        await runner.setup()
        await web.TCPSite(runner, host, 0).start()
        return f"http://{host}:{runner.addresses[0][1]}", requests

    yield start
    for each in runners:
        await each.cleanup()


def bucket(endpoint, credentials=CREDENTIALS, may_call=lambda _: True, **more):
    return buckets.connect(S3(BUCKET, SECRET, endpoint=endpoint, **more), credentials, may_call)


async def test_an_object_of_several_parts_appears_whole_or_not_at_all(endpoint):
    async def failing():
        yield bytes(6 * 2**20)
        raise HostplaneError("etcd went away")

    content = os.urandom(11 * 2**20)
    async with bucket(endpoint, prefix="a/") as place:
        await place.put("b/whole", pieces(content, 2**20))
        with pytest.raises(HostplaneError, match=r"^etcd went away"):
            await place.put("b/half", failing())
        assert await place.names("b") == ["whole"]
        assert await joined(place.get("b/whole")) == content
        await place.delete("b/whole")
        with pytest.raises(InputError, match="s3://backups/a/b/whole does not exist"):
            await joined(place.get("b/whole"))


async def test_the_operators_own_credentials_are_never_sent(odd_server, monkeypatch):
    for name in (*CREDENTIALS, "AWS_SESSION_TOKEN", "AZURE_STORAGE_TOKEN"):
        monkeypatch.setenv(name, "ambient")
    url, requests = await odd_server(lambda request: web.Response(status=403, text=request.path_qs))
    with pytest.raises(InputError, match="must hold AWS_ACCESS_KEY_ID"):
        async with bucket(url, {}):
            pass
    signature = {"AZURE_STORAGE_SAS_TOKEN": "sv=1&sig=hush"}
    azure = buckets.connect(AzureBlob("account", BUCKET, SECRET, endpoint=url), signature, lambda _: True)
    for connection in (bucket(url), azure):
        async with connection as place:
            with pytest.raises(HostplaneError, match="403") as refusal:
                await place.names("a")
            assert "hush" not in str(refusal.value)
    assert len(requests) == 2
    assert not any("ambient" in f"{each.headers}{each.url}" for each in requests)


async def test_neither_an_endpoint_nor_its_redirect_reaches_a_closed_address(odd_server):
    closed, requests = await odd_server(lambda _: web.Response(), "127.0.0.2")
    redirecting, _ = await odd_server(lambda _: web.Response(status=307, headers={"Location": closed}))
    for url in (closed, closed.replace("http", "https"), redirecting):
        async with bucket(url, may_call="127.0.0.1".__eq__) as place:
            with pytest.raises(HostplaneError, match=r"127\.0\.0\.2 is not a public address"):
                await place.names("a")
    assert requests == []


async def test_a_server_cannot_fill_the_operators_memory(odd_server):
    url, _ = await odd_server(lambda _: web.Response(body=stream(iter(lambda: bytes(2**16), None))))
    async with bucket(url) as place:
        with pytest.raises(HostplaneError, match="sent more than it was asked for"):
            await place.names("a")


@pytest.fixture(scope="module")
async def cluster(hostplane):
    async with hostplane.cluster(version="1.33") as name:
        async with hostplane.client(name) as client:
            await fill(client)
        yield name


async def change(hostplane, name, **spec):
    async with hostplane.client() as client:
        generation = (await client.patch(HCP, Key("default", name), {"spec": spec}))["metadata"]["generation"]
        await waiting.until(
            client, HCP, name, "default", holds=lambda r: r["status"]["observedGeneration"] >= generation
        )


async def store_secret(hostplane, name, values):
    async with hostplane.client() as client:
        await client.apply(kinds.SECRET.new(name, "default", data=encode_secret(values)))


async def test_scheduled_backups_go_to_s3_encrypted_and_come_back(hostplane, cluster, endpoint):
    s3 = {"bucket": BUCKET, "endpoint": endpoint, "credentials": {"name": "s3"}}
    await store_secret(hostplane, "s3", CREDENTIALS | {"AWS_SECRET_ACCESS_KEY": "mistyped"})
    await change(
        hostplane, cluster, backup={"s3": s3, "every": "10s", "keep": 1, "recipients": [age.recipient_of(KEY)]}
    )
    failure = await until_condition(hostplane, cluster, "BackedUp", "BackupFailed")
    assert "403" in failure["message"]
    assert "mistyped" not in failure["message"]
    await store_secret(hostplane, "s3", CREDENTIALS)
    first = (await until_condition(hostplane, cluster, "BackedUp", "Saved"))["message"]

    async with hostplane.client() as client, bucket(endpoint) as place:

        async def replaced():
            return dig(await client.get(HCP, cluster, "default"), "status", "backup", "location") != first

        await eventually(replaced)
        await change(hostplane, cluster, backup=None)
        path = f"default/{cluster}/{min(await place.names(f'default/{cluster}'))}"
        assert place.locate(path) > first, "the first is past retention"
        assert (await joined(place.get(path))).startswith(b"age-encryption.org/v1")

    await store_secret(hostplane, "age", {"identity": KEY})
    async with hostplane.cluster("--no-wait", restore={"backup": {"s3": s3, "path": path}}) as copy:
        assert "is encrypted" in (await until_condition(hostplane, copy, "Ready", "InvalidSpec"))["message"]
        assert set(await hostplane.programs(copy)) == {"etcd"}
        await hostplane.apply(copy, restore={"backup": {"s3": s3, "path": path, "identity": {"name": "age"}}})
        assert dig(await hostplane.resource(copy), "status", "version").startswith("1.33.")
        async with hostplane.client(copy) as client:
            await assert_filled(client)


async def test_an_upgrade_waits_for_its_backup(hostplane, cluster, tmp_path):
    (tmp_path / "a-file").touch()
    await change(hostplane, cluster, version="1.34", backup={"folder": str(tmp_path / "a-file")})
    assert "a-file" in (await until_condition(hostplane, cluster, "Ready", "BackupFailed"))["message"]
    await change(hostplane, cluster, backup=None)
    path = Path((await until_condition(hostplane, cluster, "BackedUp", "Saved"))["message"])
    assert path.parent == hostplane.home / "backups" / "default" / cluster
    assert (await unpacked(storage.read_file(path)))[0].version.startswith("1.33.")
