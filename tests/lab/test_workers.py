"""A machine joins a hosted cluster with the line that `join-command` prints."""

import shlex

import pytest

from hostplane.kube import kinds
from hostplane.kube.objects import decode_secret
from tests.lab import hosted, nodes
from tests.lab.manifests import SERVE, pod
from tests.support.waiting import eventually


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


async def test_a_token_is_deleted_when_its_time_is_up(pods, name, admin):
    token = shlex.split(await pods("join-command", name, "--ttl=4s"))[4]

    async def is_gone():
        held = [decode_secret(each).get("token-id") for each in await admin.list_all(kinds.SECRET, "kube-system")]
        return token.partition(".")[0].encode() not in held

    assert await eventually(is_gone)
