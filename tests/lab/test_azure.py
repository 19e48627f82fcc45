"""A cluster on the simulator, as pods. Each VM that is made boots a real kubelet from its own user data."""

import asyncio
import json
import math
import shlex
import subprocess

import pytest
import yaml

from hostplane.api.cluster import HCP
from hostplane.api.machines import MACHINE
from hostplane.kube import kinds
from hostplane.kube.objects import condition, dig, labels
from hostplane.machines import kubelet
from hostplane.machines.azure import boot, user_data
from tests.arm.simulator import Simulator
from tests.cloud.stage import service
from tests.lab import hosted, layout
from tests.lab.manifests import SERVE, pod
from tests.machines.azure.support import SSH_KEY, deployment, join, machine
from tests.platforms.support import azure, credentials, made, network
from tests.support.waiting import eventually

SUBNET = "172.30.0.208/28"  # on the lab's bridge, so that a node can have its NIC's address


@pytest.fixture
def arm():
    with Simulator(layout.HOST_IP).in_thread() as simulator:
        network(simulator, nodes=SUBNET)
        yield simulator


def check_schema(data, folder):
    (path := folder / "user-data").write_text(data)
    command = [layout.TOOLS / "bin/cloud-init", "schema", "--config-file", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "deprecat" not in (result.stdout + result.stderr).lower()


def test_cloud_init_accepts_every_option(tmp_path):
    system = {"distUpgradeOnBoot": True, "disableAutoUpdate": True}
    config = machine(value={"sshPublicKeys": [SSH_KEY], "caPublicKey": SSH_KEY, "operatingSystemSpec": system}).config
    files = boot.files(join(), "azure:///vm", "registry.k8s.io", ["10.244.0.0/16", "fd00:10::/56"])
    check_schema(user_data.render(config, files), tmp_path)


async def power_on(arm, vm, spare_node):
    """The lab's node stands in for what the install script would fetch. All else is from the user data."""
    document = yaml.safe_load(arm.custom_data(vm["id"]))
    files = {each["path"]: each["content"] for each in document["write_files"]}
    nic = arm.get(vm["properties"]["networkProfile"]["networkInterfaces"][0]["id"])
    address = nic["properties"]["ipConfigurations"][0]["properties"]["privateIPAddress"]
    node = await spare_node(vm["name"], address=f"{address}/24", pod_cidr=None, add_ons=False)
    await node.run("tee", "/etc/cni/bridge.template", stdin=files[boot.CNI_TEMPLATE].encode())
    node.configure_kubelet(
        files[kubelet.BOOTSTRAP_KUBECONFIG].encode(),
        files[kubelet.CA_FILE].encode(),
        json.loads(files[boot.KUBELET_CONFIG]),
        shlex.split(files[boot.KUBELET_SCRIPT])[2:],
    )
    return node


async def test_a_vm_becomes_a_worker_and_goes_with_its_cluster(lab, pods, arm, spare_node, tmp_path):
    await lab.kube.apply(credentials())
    off = {"enabled": False}
    spec = {"platform": {"azure": azure(arm)}, "tunnel": off, "addons": {"coredns": off, "kubeProxy": off}}
    async with pods.cluster(**spec) as name, pods.client(name) as inside:
        await inside.create(deployment(1, dataDiskSize=10))
        [vm] = await eventually(lambda: arm.all("virtualMachines"))
        await asyncio.to_thread(check_schema, arm.custom_data(vm["id"]).decode(), tmp_path)
        worker = await power_on(arm, vm, spare_node)

        await hosted.ready(inside, MACHINE, vm["name"], "kube-system")
        node = await hosted.until(inside, kinds.NODE, vm["name"], holds=lambda each: not each["spec"].get("taints"))
        assert node["spec"]["providerID"] == f"azure://{vm['id']}"
        assert labels(node)["node.kubernetes.io/instance-type"] == "Standard_D2s_v5"
        [route] = await eventually(lambda: arm.all("routeTables")[0]["properties"]["routes"])
        assert route["properties"]["addressPrefix"] == node["spec"]["podCIDR"]
        assert route["properties"]["nextHopIpAddress"] == worker.spec.ip

        await inside.create(pod("web", "default", f"echo serving; {SERVE}"))
        await inside.create(service("web", {"port": 80, "targetPort": 8080}, selector={"app": "web"}))
        web = await hosted.ready(inside, kinds.POD, "web", "default")
        assert web["status"]["podIP"].rpartition(".")[0] == node["spec"]["podCIDR"].rpartition(".")[0]
        assert await eventually(lambda: pods("kubectl", name, "--", "logs", "web")) == "serving\n"
        await hosted.until(inside, kinds.SERVICE, "web", "default", holds=lambda s: dig(s, "status", "loadBalancer"))
        pools = arm.all("loadBalancers")[0]["properties"]["backendAddressPools"]
        assert [len(each["properties"]["backendIPConfigurations"]) for each in pools] == [1, 1]  # outbound, and web's

        budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
        await inside.create(kinds.DISRUPTION_BUDGET.new("web", "default", spec=budget))
        arm.fail("DELETE", "virtualMachines", status=409, code="ScopeLocked", times=math.inf)
        await pods("delete", name, "--yes", "--no-wait")
        blocked = await lab.until(
            HCP, name, "default", holds=lambda r: "ScopeLocked" in condition(r, "Ready")["message"]
        )
        assert f"Machine kube-system/{vm['name']}" in condition(blocked, "Ready")["message"]
        arm.faults.clear()
        await pods("delete", name, "--yes")
    assert made(arm) == []
