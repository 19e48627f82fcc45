"""Initialisation, lifecycle, pod ranges and routes."""

import ipaddress
import itertools
import math

import pytest

from hostplane.kube import kinds
from hostplane.kube.client import Client, UnreachableError
from hostplane.kube.objects import Key, condition
from tests.arm import estate
from tests.cloud.stage import ROUTED, UNINITIALIZED, eventually, unregistered

SHUTDOWN = {"node.cloudprovider.kubernetes.io/shutdown", "node.kubernetes.io/out-of-service"}
OFTEN = "--node-monitor-period=50ms"


def taints(node):
    return {taint["key"] for taint in node["spec"].get("taints", [])}


def is_initialised(node):
    return UNINITIALIZED["key"] not in taints(node)


def is_routed(node):
    return condition(node, "NetworkUnavailable").get("status") == "False"


async def set_ready(stage, name, status):
    patch = {"status": {"conditions": [{"type": "Ready", "status": status}]}}
    await stage.kube.patch(kinds.NODE, Key("", name), patch, "status")


async def ranges(stage, *names):
    return [(await stage.node(name, lambda node: "podCIDRs" in node["spec"]))["spec"]["podCIDRs"] for name in names]


@pytest.mark.parametrize("vm_type", ["standard", "vmss", "vmssflex"])
async def test_many_nodes_are_initialised_from_a_few_reads(stage, vm_type):
    stage.configure(vmType=vm_type)
    estate.network(stage.arm, dual_stack=True)
    machines = estate.virtual_machines(stage.arm, 2)
    machines += estate.scale_set(stage.arm, 18, flexible=vm_type != "vmss")
    await stage.create(*map(unregistered, machines))
    async with stage.running("--controllers=cloud-node"):
        for machine in machines:
            node = await stage.node(machine.name, is_initialised)
            assert node["spec"]["providerID"] == machine.provider_id
            assert node["status"]["addresses"] == machine.node()["status"]["addresses"]
            assert node["metadata"]["labels"]["topology.kubernetes.io/zone"].startswith("eastus-")
    assert len(stage.arm.log.reads) <= 10


async def test_a_node_waits_for_its_vm_and_holds_up_no_other(stage):
    estate.network(stage.arm, dual_stack=True)
    [machine] = estate.virtual_machines(stage.arm, 1)
    chosen, early, foreign = unregistered(machine), unregistered(machine), unregistered(machine)
    chosen["metadata"]["annotations"] = {"alpha.kubernetes.io/provided-node-ip": machine.ips[1]}
    early["metadata"] = {"name": "node-001"}
    foreign["metadata"] = {"name": "on-premises", "labels": {"kubernetes.azure.com/managed": "false"}}
    await stage.create(chosen, early, foreign)
    async with stage.running("--controllers=cloud-node"):
        node = await stage.node(machine.name, is_initialised)
        assert [each["address"] for each in node["status"]["addresses"]] == [machine.ips[1], machine.name]
        assert "providerID" not in (await stage.node("on-premises", is_initialised))["spec"]
        await stage.event("node-001", "InitializationFailed", "no VM")
        estate.virtual_machines(stage.arm, 1, start=1)
        await stage.node("node-001", is_initialised)


async def test_a_stopped_vm_taints_its_node_and_a_missing_one_deletes_it(stage):
    stopped, gone, ready = await stage.populate(3)
    stage.arm.set_power(stopped.id, "deallocated")
    for machine in (gone, ready):
        stage.arm.remove(machine.id)
    for machine in (stopped, gone):
        await set_ready(stage, machine.name, "Unknown")
    async with stage.running(OFTEN):
        await eventually(lambda: stage.is_gone(kinds.NODE, gone.name))
        await stage.node(stopped.name, lambda node: taints(node) >= SHUTDOWN)
        await set_ready(stage, stopped.name, "True")
        await stage.node(stopped.name, lambda node: not taints(node) & SHUTDOWN)
    assert await stage.node(ready.name)


@pytest.mark.parametrize(
    ("status", "code"),
    [(500, "InternalServerError"), (403, "AuthorizationFailed"), (404, "SubscriptionNotFound"), (0, "")],
)
async def test_no_node_is_deleted_because_azure_failed_to_answer(stage, status, code):
    estate.network(stage.arm)
    named, unnamed = estate.virtual_machines(stage.arm, 2)
    await stage.create(named.node() | {"status": {}}, unnamed.node() | {"spec": {}, "status": {}})
    faults = [stage.arm.fail("GET", each.name, status=status, code=code, times=math.inf) for each in (named, unnamed)]
    async with stage.running(OFTEN, "--controllers=cloud-node-lifecycle"):
        await eventually(lambda: all(fault.hits > (8 if status == 0 else 4) for fault in faults))
    assert len(await stage.kube.list_all(kinds.NODE)) == 2


async def test_no_node_is_deleted_because_the_nics_of_its_scale_set_are_not_found(stage):
    stage.configure(vmType="vmss")
    estate.network(stage.arm)
    [machine] = estate.scale_set(stage.arm, 1)
    await stage.create(machine.node() | {"spec": {}, "status": {}})
    fault = stage.arm.fail("GET", "pool/networkInterfaces", status=404, code="ParentResourceNotFound", times=math.inf)
    async with stage.running(OFTEN, "--controllers=cloud-node-lifecycle"):
        await eventually(lambda: fault.hits > 2)
    assert len(await stage.kube.list_all(kinds.NODE)) == 1


async def test_a_route_goes_with_its_own_node_only(stage):
    estate.network(stage.arm)
    machines = dict(zip(("node-1", "node-10", "node-11"), estate.virtual_machines(stage.arm, 3), strict=True))
    await stage.create(*(machine.node() | {"metadata": {"name": name}} for name, machine in machines.items()))
    hop = {"nextHopType": "VirtualAppliance", "nextHopIpAddress": "10.0.0.4"}
    before = {"node-10": "10.244.99.0/24", "inspect": "10.244.200.0/24", "far____101000024": "10.100.0.0/24"}
    [table] = stage.arm.all("routeTables")
    routes = [{"name": name, "properties": hop | {"addressPrefix": prefix}} for name, prefix in before.items()]
    stage.arm.seed(table | {"properties": {"routes": routes}})
    async with stage.running(*ROUTED):
        for name in machines:
            await stage.node(name, is_routed)
        stage.arm.log.clear()
        await stage.kube.delete(kinds.NODE, "node-1")
        await eventually(lambda: stage.arm.log.writes and stage.arm.log.writes[0].status)
    assert stage.routes() == {
        "node-10____102441024": machines["node-10"].ips[0],
        "node-11____102442024": machines["node-11"].ips[0],
        "inspect": "10.0.0.4",
        "far____101000024": "10.0.0.4",
    }


async def test_a_route_that_azure_rejects_blocks_no_other(stage):
    bad, *good = await stage.populate(4)
    stage.arm.fail(
        "PUT", "routeTables", match=lambda r: bad.name in str(r.body), status=400, code="Nope", times=math.inf
    )
    async with stage.running(*ROUTED):
        await stage.event(bad.name, "FailedToCreateRoute", "Nope")
        for machine in good:
            await stage.node(machine.name, is_routed)
        await stage.node(bad.name, lambda node: condition(node, "NetworkUnavailable").get("status") == "True")


async def test_routes_stay_while_azure_cannot_show_the_vms_or_a_filter_hides_the_nodes(stage):
    machines = await stage.populate()
    async with stage.running(*ROUTED):
        await eventually(lambda: len(stage.routes()) == 2)
    stage.arm.log.clear()
    stage.arm.fail("GET", "virtualMachines/node", status=403, code="AuthorizationFailed", times=math.inf)
    async with stage.running(*ROUTED, f"--node-filter-requirements=kubernetes.io/hostname={machines[0].name}"):
        await stage.event(machines[0].name, "FailedToCreateRoute", "AuthorizationFailed")
    assert not stage.arm.log.writes


async def test_ranges_never_overlap_whatever_patch_fails(stage, monkeypatch):
    patch, calls = Client.patch, itertools.count()

    async def unreliable(self, kind, key, body, *rest, **options):
        fate = next(calls) % 3 if "podCIDR" in str(body) else 2
        if fate == 0:
            raise UnreachableError("the request was lost")
        answer = await patch(self, kind, key, body, *rest, **options)
        if fate == 1:
            raise UnreachableError("the answer was lost")
        return answer

    monkeypatch.setattr(Client, "patch", unreliable)
    await stage.create(kinds.NODE.new("old", spec={"podCIDRs": ["10.244.0.128/25"]}))
    flags = (*ROUTED, "--controllers=node-ipam", "--node-cidr-mask-size=26", "--service-cluster-ip-range=10.244.1.0/24")
    names = [f"n{index}" for index in range(24)]
    for some in (names[:8], names[8:16], names[16:]):
        async with stage.running(*flags):
            await stage.create(*map(kinds.NODE.new, some))
            await ranges(stage, *(names if some[-1] == names[-1] else some[:1]))
    given = [ipaddress.ip_network(each) for [each] in await ranges(stage, *names)]
    assert {each.prefixlen for each in given} == {26}
    taken = [*given, ipaddress.ip_network("10.244.0.128/25"), ipaddress.ip_network("10.244.1.0/24")]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(taken, 2))


async def test_a_full_cluster_range_is_reported_and_a_freed_one_reused(stage):
    await stage.create(kinds.NODE.new("a"))
    async with stage.running(*ROUTED, "--controllers=node-ipam", "--cluster-cidr=10.244.0.0/24"):
        assert await ranges(stage, "a") == [["10.244.0.0/24"]]
        await stage.create(kinds.NODE.new("b"))
        await stage.event("b", "CIDRNotAvailable")
        await stage.kube.delete(kinds.NODE, "a")
        assert await ranges(stage, "b") == [["10.244.0.0/24"]]


async def test_the_cloud_allocator_takes_masks_from_tags(stage):
    [plain] = await stage.populate(1)
    [tagged] = estate.scale_set(stage.arm, 1)
    stage.arm.seed(stage.arm.all("virtualMachineScaleSets")[0] | {"tags": {"kubernetesNodeCIDRMaskIPV4": "27"}})
    await stage.create(tagged.node())
    async with stage.running(*ROUTED, "--cidr-allocator-type=CloudAllocator"):
        assert await ranges(stage, plain.name, tagged.name) == [["10.244.0.0/24"], ["10.244.1.0/27"]]
