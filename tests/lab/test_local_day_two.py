"""Rotation, sleep and deletion of one cluster that has a machine. The tests are its life, in order."""

import json
from dataclasses import replace

import pytest

from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT, SKIP_DRAIN
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client
from hostplane.kube.objects import Key, annotations, condition, is_true
from tests.lab import images, local
from tests.support.observing import processes_under
from tests.support.waiting import eventually

WORKERS = Key("kube-system", "workers")
API_SERVICE = kinds.Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)

GREETER = """
def answer(request):
    if request.path.endswith("/greetings"):
        return {"hello": request.headers["X-Remote-User"]}
    return {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": "example.com/v1", "resources": []}
"""


@pytest.fixture(scope="module")
async def demo():
    async with local.cluster("day-two", workers=1) as made:
        await made.hostplane("load-image", "demo", images.busybox())
        yield made


@pytest.fixture
async def fresh(demo):
    """With today's credentials."""
    async with demo.hostplane.client("demo") as kube:
        kube.learn(MACHINE, MACHINE_DEPLOYMENT, API_SERVICE)
        yield replace(demo, kube=kube)


async def ready_workers(kube):
    return [Key.of(each).name for each in await kube.list_all(MACHINE) if is_true(each, "Ready")]


async def test_new_authorities_reach_the_worker_and_the_webhook(fresh):
    hostplane, [old] = fresh.hostplane, await eventually(lambda: ready_workers(fresh.kube))
    await hostplane("rotate", "demo", "--ca", "--timeout=250")

    async with hostplane.client("demo") as kube:
        [node] = await kube.list_all(kinds.NODE)
        assert [each.spec.name for each in fresh.nodes()] == [Key.of(node).name] != [old]

        await kube.patch(MACHINE_DEPLOYMENT, WORKERS, {"spec": {"revisionHistoryLimit": 3}})
        unusable = {"providerSpec": {"value": {"cloudProvider": "nowhere"}}}
        with pytest.raises(ApiError, match="denied the request"):
            await kube.patch(MACHINE_DEPLOYMENT, WORKERS, {"spec": {"template": {"spec": unusable}}})

        # Trusting the new authority, so that it is the server that refuses.
        async with Client(replace(fresh.kube.config, ca=kube.config.ca)) as stale:
            with pytest.raises(ApiError) as refusal:
                await stale.list_all(kinds.NODE)
        assert refusal.value.status == 401


async def test_a_pod_serves_an_aggregated_api_and_its_logs(fresh, tmp_path):
    published = await fresh.kube.get(kinds.CONFIG_MAP, "extension-apiserver-authentication", "kube-system")
    bundle = await fresh.serve("greeter", GREETER, tmp_path, published["data"]["requestheader-client-ca-file"])
    spec = {"group": "example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"service": {"namespace": "default", "name": "greeter"}, "caBundle": bundle}
    await fresh.kube.create(API_SERVICE.new("v1.example.com", spec=spec))

    greeting = await eventually(lambda: fresh.kube.send("GET", "/apis/example.com/v1/greetings"))
    me = json.loads(await fresh.hostplane("kubectl", "demo", "--", "auth", "whoami", "-o", "json"))
    assert json.loads(greeting) == {"hello": me["status"]["userInfo"]["username"]}
    assert (await fresh.hostplane("kubectl", "demo", "--", "logs", "greeter")).startswith("serving\n")


async def test_a_machine_that_would_not_come_back_keeps_it_awake(fresh):
    """It takes the worker's Node name, so that it boots nothing."""
    [worker] = await ready_workers(fresh.kube)
    spec = {"metadata": {"name": worker}, "providerSpec": {"value": {"cloudProvider": "local"}}}
    await fresh.kube.create(MACHINE.new("lone", "default", spec=spec))
    refused = await fresh.hostplane.attempt("sleep", "demo")
    assert refused.status == 1
    assert "the Machines lone" in refused.err

    await fresh.hostplane("wake", "demo")
    assert await ready_workers(fresh.kube) == [worker]
    await fresh.kube.delete(MACHINE, "lone", "default")


async def fall_asleep(demo):
    demo.nodes()
    await demo.hostplane("sleep", "demo")
    assert processes_under(demo.data.parents[1]) == []
    assert not demo.nodes()
    await demo.assert_host_is_as_before()
    assert condition(await demo.hostplane.resource("demo"), "Ready")["reason"] == "Asleep"


async def test_sleep_leaves_no_process_and_a_request_brings_the_worker_back(fresh):
    """The aggregated API stays registered, with nothing to serve it."""
    await fresh.kube.patch(MACHINE_DEPLOYMENT, WORKERS, {"metadata": {"annotations": {SKIP_DRAIN: "my own"}}})
    await fall_asleep(fresh)

    assert "kube-system" in await fresh.hostplane("kubectl", "demo", "--", "get", "--raw=/api/v1/namespaces")
    assert len(await eventually(lambda: ready_workers(fresh.kube))) == 1
    marks = annotations(await fresh.kube.get(MACHINE_DEPLOYMENT, WORKERS.name, WORKERS.namespace))
    assert marks[SKIP_DRAIN] == "my own"


async def test_deletion_while_asleep_leaves_nothing(demo):
    await fall_asleep(demo)
    await demo.hostplane("delete", "demo", "--yes")
    assert not demo.data.parents[1].exists()
    await demo.assert_host_is_as_before()
