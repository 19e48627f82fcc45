"""One control plane as pods: how it is reached, what it reports, and its later life."""

import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from hostplane.api.cluster import HCP
from hostplane.kube import kinds
from hostplane.kube.client import Client, KubeError
from hostplane.kube.objects import Key, condition, dig, is_true
from hostplane.machines.node import network
from tests.lab import hosted, images
from tests.lab.manifests import SERVE, pod
from tests.pods import gateway_api
from tests.support.command import manifest
from tests.support.waiting import eventually

NAME, API, SCHEDULER = "single", "kube-apiserver", "kube-scheduler"
BALANCER_IP = "10.202.0.1"


@pytest.fixture(scope="module")
async def home(lab, pods):
    """The namespace in which the cluster runs. It was a pool's spare."""
    await pods("pool", "set", "--size=1")
    spares = {Key.of(each).namespace: each for each in await lab.kube.list_all(kinds.STATEFUL_SET)}
    await pods("create", NAME)
    await pods("pool", "set", "--size=0")
    namespace = (await pods.resource(NAME))["status"]["namespace"]
    assert namespace in spares
    yield namespace
    await pods.attempt("delete", NAME, "--yes")


async def verdict_is(lab, reason):
    live = await lab.until(HCP, NAME, "default", holds=lambda each: condition(each, "Ready")["reason"] == reason)
    return condition(live, "Ready")["message"]


async def answers_at(pods):
    """The kubeconfig's address, which must answer the first request."""
    async with pods.client(NAME) as client:
        await client.get(kinds.SERVICE_ACCOUNT, "default", "default")
        return client.config.server


async def pod_ids(lab, namespace):
    return {each["metadata"]["uid"] for each in await lab.kube.list_all(kinds.POD, namespace)}


async def test_each_way_of_reaching_it_works_and_restarts_nothing(lab, pods, home):
    running = await pod_ids(lab, home)
    assert (await answers_at(pods)).startswith(f"https://{lab.node_ip}:3")

    await pods.apply(NAME, expose={"type": "ClusterIP"})
    service = await lab.kube.get(kinds.SERVICE, API, home)
    assert await answers_at(pods) == f"https://{service['spec']['clusterIP']}:6443"

    await pods.apply(NAME, "--no-wait", expose={"type": "LoadBalancer"})
    assert await verdict_is(lab, "NoAddress") == "its LoadBalancer Service has no address yet"
    network.ip([f"route replace {BALANCER_IP} via {lab.node_ip}"])
    balancer = {"status": {"loadBalancer": {"ingress": [{"ip": BALANCER_IP}]}}}
    await lab.kube.patch(kinds.SERVICE, Key(home, API), balancer, "status")
    await verdict_is(lab, "Ready")
    assert await eventually(lambda: answers_at(pods)) == f"https://{BALANCER_IP}:6443"

    with Path("/etc/hosts").open("a") as hosts:
        hosts.write(f"{lab.node_ip} renamed.test routed.test\n")
    port = (await lab.kube.get(kinds.SERVICE, API, home))["spec"]["ports"][0]["nodePort"]
    await pods.apply(NAME, expose={"hostname": "renamed.test"})
    assert await answers_at(pods) == f"https://renamed.test:{port}"

    # The node port passes TLS through, as a Gateway's listener would.
    await gateway_api.install(lab.kube)
    gateway = {"name": "edge", "namespace": "infra", "port": port}
    await pods.apply(NAME, "--no-wait", expose={"type": "Gateway", "hostname": "routed.test", "gateway": gateway})
    assert "the Gateway infra/edge has not accepted" in await verdict_is(lab, "RouteNotAccepted")
    await lab.kube.patch(gateway_api.TLS_ROUTE, Key(home, API), gateway_api.answer(True), "status")
    await verdict_is(lab, "Ready")
    assert await answers_at(pods) == f"https://routed.test:{port}"

    await pods.apply(NAME)
    assert await pod_ids(lab, home) == running


async def test_logs(pods, home):
    assert "starting an etcd server" in await pods("logs", NAME, "etcd")
    assert len((await pods("logs", NAME, API, "--tail=2")).splitlines()) == 2
    result = await pods.attempt("logs", NAME, "kubelet")
    assert (result.status, SCHEDULER in result.err) == (2, True)


@pytest.mark.parametrize(
    ("override", "reason", "cause"),
    [
        ({"nodeSelector": {"pool": "none"}}, "Unschedulable", f"the pod {SCHEDULER}-"),
        ({"image": f"{images.REGISTRY}/absent:1"}, "ImageMissing", f"cannot get the image {images.REGISTRY}/absent:1"),
    ],
)
async def test_what_keeps_a_pod_from_starting_is_named(lab, pods, home, override, reason, cause):
    await pods.apply(NAME, "--no-wait", components={SCHEDULER: override})
    assert cause in await verdict_is(lab, reason)
    assert cause in await pods("status", NAME)
    result = await pods.attempt("apply", "-f-", "--timeout=1s", stdin=manifest(NAME, components={SCHEDULER: override}))
    assert (result.status, cause in result.err) == (1, True)


async def test_a_bad_flag_is_reported_while_the_old_server_serves_on_and_is_mended(pods, home):
    broken = manifest(NAME, components={API: {"extraArgs": {"event-ttl": "soon"}}})
    result = await pods.attempt("apply", "-f-", stdin=broken)
    assert result.status == 1
    assert 'invalid argument "soon" for "--event-ttl"' in result.err
    assert await answers_at(pods)
    await pods.apply(NAME)


async def test_asleep_it_has_no_pod_until_a_request_wakes_it(lab, pods, home):
    config = await pods.config(NAME)
    async with Client(config) as client:
        await client.create(kinds.CONFIG_MAP.new("kept", "default"))
    await pods("sleep", NAME)
    assert not await pod_ids(lab, home)

    host, _, port = config.server.removeprefix("https://").partition(":")
    reader, writer = await eventually(lambda: asyncio.open_connection(host, port))
    writer.write(b"hello")
    assert await reader.read() == b""
    writer.close()
    assert (await pods.resource(NAME))["spec"]["asleep"]

    async with Client(config, timeout=120) as client:
        await client.get(kinds.CONFIG_MAP, "kept", "default")
    for _ in range(20):  # through the moments in which the Service changes over
        async with Client(config) as client:
            await client.get(kinds.CONFIG_MAP, "kept", "default")
        await asyncio.sleep(0.1)
    await verdict_is(lab, "Ready")
    assert not await lab.kube.find(kinds.ENDPOINT_SLICE, "door", home)


async def test_a_joined_worker_and_its_pod_outlive_a_new_authority(pods, home, spare_node):
    await pods.apply(NAME, rotation={"workerImage": images.BUSYBOX})
    node, old = await spare_node("worker", add_ons=False), await pods.config(NAME)
    await hosted.join(pods, NAME, node)
    async with Client(old) as client:
        await client.create(pod("web", "default", f"echo serving; {SERVE}"))
        before = await hosted.ready(client, kinds.POD, "web", "default")

    await pods("rotate", NAME, "--ca")

    new = await pods.config(NAME)
    async with Client(replace(old, ca=new.ca)) as client:
        with pytest.raises(KubeError, match=r"Unauthorized|cannot reach"):
            await client.list_all(kinds.NODE)
    assert (await node.run("cat", "/etc/kubernetes/pki/ca.crt")).strip() == new.ca.strip()
    async with Client(new) as client:
        assert await eventually(lambda: pods("kubectl", NAME, "--", "logs", "web")) == "serving\n"
        await eventually(lambda: client.apply(pod("later", "default", SERVE)))
        await hosted.ready(client, kinds.POD, "later", "default")
        after = await client.get(kinds.POD, "web", "default")
    assert is_true(after, "Ready")
    assert dig(after, "status", "containerStatuses") == dig(before, "status", "containerStatuses")


async def test_deleting_it_removes_its_namespace_and_its_data(lab, pods, home):
    folder = await lab.volume_folder("data-etcd-0", home)
    await pods("delete", NAME, "--yes")
    assert not await lab.kube.find(kinds.NAMESPACE, home)
    await eventually(lambda: not folder.exists())
