"""Results equal those captured from cloud-provider-azure v1.34.13."""

import json
from pathlib import Path

import pytest

from hostplane.cloud.services.request import prefix_of
from hostplane.kube import kinds
from hostplane.kube.objects import condition
from tests.arm import captured, estate
from tests.cloud.stage import rewritten, unordered

GOLDEN = Path(__file__).with_name("golden")


async def load(stage, name):
    case = json.loads((GOLDEN / f"{name}.json").read_text())
    stage.arm.seed(*case["armBefore"])
    stage.configure(case["cloudConfig"])
    for node in case["nodes"]:
        await stage.create({"apiVersion": "v1", "kind": "Node"} | node)
    return case


def assert_azure_equals(stage, expected, words):
    snapshot = captured.snapshot(stage.arm)
    assert unordered(snapshot) == unordered(rewritten({key: expected[key] for key in snapshot}, words))


@pytest.mark.parametrize("name", sorted(path.stem for path in GOLDEN.glob("service-*.json")))
async def test_services(stage, name):
    stage.arm.settings.page_size = 1
    case = await load(stage, name)
    words = {}  # for what the API server and Azure allocate
    async with stage.running():
        for original in case["services"]:
            metadata = {"annotations": {}} | original["metadata"]
            del metadata["uid"], metadata["finalizers"]
            spec = {key: value for key, value in original["spec"].items() if not key.startswith("clusterIP")}
            ips = await stage.serve(original | {"metadata": metadata, "spec": spec})
            held = await stage.kube.get(kinds.SERVICE, metadata["name"], "default")
            status = case["after"]["serviceStatus"][metadata["name"]]
            words[prefix_of(original)] = prefix_of(held)
            words |= {each["ip"]: ip for each, ip in zip(status["loadBalancer"]["ingress"], ips, strict=True)}
            assert held["status"] == rewritten(status, words)
            assert held["metadata"]["finalizers"] == original["metadata"]["finalizers"]
            await stage.event(metadata["name"], "EnsuringLoadBalancer")
            await stage.event(metadata["name"], "EnsuredLoadBalancer")
        assert_azure_equals(stage, case["after"], words)
        assert len(stage.arm.log.writes) <= len(case["after"]["armWrites"]) + len(case["services"])
    stage.arm.log.clear()
    async with stage.running():
        await stage.settle()
        assert not stage.arm.log.writes
        for expected in case["afterDelete"]:
            await stage.remove(expected["deleted"])
            assert_azure_equals(stage, expected, words)


async def test_nodes_are_initialised(stage):
    case = await load(stage, "node-initialised")
    async with stage.running():
        for expected in case["after"]["nodes"]:
            node = await stage.node(expected["metadata"]["name"], lambda node: "providerID" in node["spec"])
            assert node["metadata"]["labels"] == expected["metadata"]["labels"]
            assert node["status"]["addresses"] == expected["status"]["addresses"]
            # The API server adds this taint, and kube-controller-manager would remove it.
            assert [taint["key"] for taint in node["spec"].pop("taints", [])] in ([], ["node.kubernetes.io/not-ready"])
            assert node["spec"] == expected["spec"]


async def test_routes(stage):
    estate.network(stage.arm, dual_stack=True)
    estate.virtual_machines(stage.arm, 2)
    case = await load(stage, "routes")
    async with stage.running("--configure-cloud-routes", *case["flags"]):
        for expected in case["after"]["nodes"]:
            node = await stage.node(expected["metadata"]["name"], lambda node: condition(node, "NetworkUnavailable"))
            assert node["spec"]["podCIDRs"] == expected["spec"]["podCIDRs"]
            assert condition(node, "NetworkUnavailable").items() >= condition(expected, "NetworkUnavailable").items()
    [table] = stage.arm.all("routeTables")
    assert unordered(captured.plain(table)) == unordered(case["after"]["routeTable"])
