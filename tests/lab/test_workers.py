"""A machine joins a hosted cluster with the line that `join-command` prints."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from hostplane.kube import kinds, waiting
from hostplane.kube.objects import Key, decode_secret, timestamp
from tests.lab import hosted, nodes
from tests.lab.manifests import SERVE, pod
from tests.support.waiting import eventually

OWN_ZONE = "corp.test:53 {\n  hosts {\n    192.0.2.7 db.corp.test\n  }\n}\n"


@pytest.fixture(scope="module")
async def name(pods):
    async with pods.cluster() as made:
        yield made


@pytest.fixture(scope="module")
async def admin(pods, name):
    async with pods.client(name) as client:
        yield client


@pytest.fixture(scope="module")
async def web(pods, name, admin):
    """A pod that runs on a joined worker."""
    await admin.create(kinds.CONFIG_MAP.new("coredns-custom", "kube-system", data={"corp.server": OWN_ZONE}))
    async with nodes.spare_nodes() as start:
        await hosted.join(pods, name, await start("worker"))
        await hosted.ready(admin, kinds.NODE, "worker")
        await admin.create(pod("web", "default", f"echo serving; {SERVE}"))
        yield await hosted.ready(admin, kinds.POD, "web", "default")


async def test_a_worker_serves_logs_and_exec(pods, name, web):
    assert await pods("kubectl", name, "--", "logs", "web") == "serving\n"
    assert await pods("kubectl", name, "--", "exec", "-i", "web", "--", "cat", stdin="typed") == "typed"


async def test_a_pod_resolves_and_reaches_a_service(pods, name, admin, web):
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}
    await admin.create(kinds.SERVICE.new("site", "default", spec=spec))
    fetch = ["exec", "web", "--", "timeout", "3", "wget", "-qO-", "http://site"]
    assert await eventually(lambda: pods("kubectl", name, "--", *fetch)) == "hello\n"


async def test_the_endpoints_of_dns_are_not_pruned_for_bearing_their_services_labels(admin, web):
    async def slices():
        found = await admin.list_all(kinds.ENDPOINT_SLICE, "kube-system")
        return {each["metadata"]["uid"] for each in found}

    before = await eventually(slices)
    for _ in range(2):  # the second repair shows that the pass which made the first has ended
        await admin.delete(kinds.CONFIG_MAP, "kubelet-config", "kube-system")
        await hosted.until(admin, kinds.CONFIG_MAP, "kubelet-config", "kube-system")
    assert await slices() == before


async def test_dns_serves_a_zone_that_the_user_added(pods, name, web):
    lookup = ["exec", "web", "--", "nslookup", "-type=a", "db.corp.test."]
    assert "192.0.2.7" in await eventually(lambda: pods("kubectl", name, "--", *lookup))


async def test_a_token_lasts_as_asked_and_is_then_deleted(pods, name, admin):
    before = datetime.now(UTC).replace(microsecond=0)
    token = shlex.split(await pods("join-command", name, "--ttl=20m"))[4]
    key = Key("kube-system", f"bootstrap-token-{token.partition('.')[0]}")
    expiry = decode_secret(await admin.get(kinds.SECRET, key.name, key.namespace))["expiration"].decode()
    assert before <= datetime.fromisoformat(expiry) - timedelta(minutes=20) <= datetime.now(UTC)

    await admin.patch(kinds.SECRET, key, {"stringData": {"expiration": timestamp(before)}})
    await waiting.until_gone(admin, kinds.SECRET, key.name, key.namespace)
