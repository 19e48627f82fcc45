"""What a cluster holds for its workers, on a real API server."""

import json
from base64 import b64decode
from dataclasses import replace

import pytest

from hostplane.components.joining import BOOTSTRAPPERS
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client
from hostplane.kube.objects import Key, dig
from tests.support.waiting import eventually

SYSTEM = "kube-system"


@pytest.fixture(scope="module")
async def name(hostplane):
    ranges = {"podCIDRs": ["10.244.0.0/16", "fd00:1::/56"], "serviceCIDRs": ["10.96.0.0/16", "fd00:2::/112"]}
    async with hostplane.cluster(networking=ranges) as made:
        yield made


@pytest.fixture(scope="module")
async def admin(hostplane, name):
    async with hostplane.client(name) as client:
        yield client


async def test_anonymous_users_read_cluster_info_and_nothing_else(admin):
    async with Client(replace(admin.config, certificate="", key="")) as anonymous:
        info = await anonymous.get(kinds.CONFIG_MAP, "cluster-info", "kube-public")
        for path in ("/version", "/api", "/api/v1/namespaces/kube-public/configmaps", "/api/v1/nodes"):
            with pytest.raises(ApiError) as refusal:
                await anonymous.send("GET", path)
            assert refusal.value.status == 401
        with pytest.raises(ApiError, match="forbidden"):
            await anonymous.replace(info)
    kubeconfig = json.loads(info["data"]["kubeconfig"])
    [cluster] = (each["cluster"] for each in kubeconfig["clusters"])
    assert "users" not in kubeconfig
    assert cluster["server"] == admin.config.server
    assert b64decode(cluster["certificate-authority-data"]).decode() == admin.config.ca


@pytest.mark.parametrize(
    ("group", "request_kind", "allowed"),
    [
        (BOOTSTRAPPERS, "nodeclient", True),
        ("system:nodes", "selfnodeclient", True),
        ("system:nodes", "nodeclient", False),
        ("system:authenticated", "nodeclient", False),
    ],
)
async def test_a_token_gets_a_first_certificate_and_a_node_renews_only_its_own(admin, group, request_kind, allowed):
    asked = {"verb": "create", "group": "certificates.k8s.io", "resource": kinds.CSR.plural}
    spec = {"user": "someone", "groups": [group], "resourceAttributes": asked | {"subresource": request_kind}}
    review = await admin.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    assert review["status"]["allowed"] is allowed


async def test_join_command_refuses_a_loopback_endpoint_and_leaves_no_token(hostplane, name, admin):
    result = await hostplane.attempt("join-command", name)
    assert (result.status, result.out) == (1, "")
    assert "127.0.0.1, which no other machine can reach" in result.err
    assert not await admin.list_all(kinds.SECRET, SYSTEM)


async def test_dns_has_an_address_of_each_family(admin):
    first, second = (await admin.get(kinds.SERVICE, "kube-dns", SYSTEM))["spec"]["clusterIPs"]
    assert first == "10.96.0.10"
    assert second.startswith("fd00:2::")


@pytest.mark.parametrize(
    ("kind", "title"), [(kinds.DAEMON_SET, "kube-proxy"), (kinds.DEPLOYMENT, "coredns"), (kinds.SERVICE, "kube-dns")]
)
async def test_a_deleted_add_on_comes_back(admin, kind, title):
    await admin.delete(kind, title, SYSTEM)
    assert await eventually(lambda: admin.find(kind, title, SYSTEM))


@pytest.mark.parametrize(("kind", "title"), [(kinds.DAEMON_SET, "kube-proxy"), (kinds.DEPLOYMENT, "coredns")])
async def test_an_edit_is_undone(admin, kind, title):
    async def image():
        return dig(await admin.get(kind, title, SYSTEM), "spec", "template", "spec", "containers")[0]["image"]

    async def is_restored():
        return await image() == before

    before = await image()
    edit = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "edited"}]
    await admin.patch(kind, Key(SYSTEM, title), edit, how="json")
    assert await eventually(is_restored)


async def test_add_ons_that_are_turned_off_leave_nothing(hostplane, name, admin):
    spec = (await hostplane.resource(name))["spec"]
    await hostplane.apply(name, **spec | {"addons": {"coredns": {"enabled": False}, "kubeProxy": {"enabled": False}}})
    for kind in (kinds.DAEMON_SET, kinds.DEPLOYMENT, kinds.SERVICE, kinds.CONFIG_MAP, kinds.CLUSTER_ROLE_BINDING):
        names = [each["metadata"]["name"] for each in await admin.list_all(kind, labels="hostplane.dev/owner")]
        assert not [each for each in names if "dns" in each or "proxy" in each]
