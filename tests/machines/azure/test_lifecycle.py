import asyncio
import itertools
import math
from contextlib import suppress

import pytest

from hostplane.errors import HostplaneError
from hostplane.kube.tasks import settle
from hostplane.machines.provider import TerminalError
from tests.arm import estate, login
from tests.machines.azure.support import join, machine, opened, write_files
from tests.platforms.support import CREDENTIALS, INFRA_ID, change_subnet, made, network

SHAPES = [{"dataDiskSize": 10}, {"assignPublicIP": True}]
OUTBOUND = [f"loadBalancers/{INFRA_ID}", f"publicIPAddresses/{INFRA_ID}-outbound"]
DUAL_STACK = {"podCIDRs": ["10.244.0.0/16", "fd00:10::/56"], "serviceCIDRs": ["10.96.0.0/16", "fd00:20::/112"]}


def only(arm, kind):
    (found,) = arm.all(kind)
    return found


async def test_every_field_reaches_azure(arm, provider):
    arm.seed({"id": arm.id(f"{estate.NETWORK}/networkSecurityGroups", "own"), "properties": {"securityRules": []}})
    worker = machine(
        vmSize="Standard_D2s_v3",
        zones=["2"],
        securityGroupName="own",
        routeTableName="unused",
        loadBalancerSku="standard",
        imageReference={"publisher": "p", "offer": "o", "sku": "s"},
        imagePlan={"name": "n", "publisher": "p", "product": "x"},
        osDiskSize=40,
        osDiskSKU="Premium_LRS",
        dataDiskSize=50,
        dataDiskSKU="StandardSSD_LRS",
        assignPublicIP=True,
        enableAcceleratedNetworking=True,
        enableBootDiagnostics=True,
        securityProfile={"securityType": "TrustedLaunch", "secureBootEnabled": True, "vTpmEnabled": False},
        tags={"team": "a"},
    )
    instance = await provider.create(worker, join())
    vm, nic, ip = (only(arm, kind) for kind in ("virtualMachines", "networkInterfaces", "publicIPAddresses"))
    says = vm["properties"]
    assert (vm["name"], nic["name"], ip["name"]) == ("worker", "worker-netiface", "worker-netiface-pubip")
    assert vm["tags"] == {"team": "a", "Machine-UID": worker.uid, "hostplane-cluster": INFRA_ID}
    assert (vm["zones"], ip["zones"], vm["plan"]["product"]) == (["2"], ["2"], "x")
    assert says["storageProfile"]["imageReference"] == {"publisher": "p", "offer": "o", "sku": "s", "version": "latest"}
    disks = {(each["properties"]["diskSizeGB"], each["sku"]["name"]) for each in arm.all("disks")}
    assert disks == {(40, "Premium_LRS"), (50, "StandardSSD_LRS")}
    assert says["securityProfile"]["uefiSettings"] == {"secureBootEnabled": True, "vTpmEnabled": False}
    assert says["diagnosticsProfile"]["bootDiagnostics"]["enabled"]
    assert "identity" not in vm
    assert nic["properties"]["enableAcceleratedNetworking"]
    assert nic["properties"]["enableIPForwarding"]
    assert nic["properties"]["networkSecurityGroup"]["id"].endswith("/own")
    assert instance.provider_id == f"azure://{vm['id']}"
    assert instance.addresses[1].address == ip["properties"]["ipAddress"]
    assert await provider.find(worker) == instance


async def test_the_image_fits_the_size_and_a_set_is_joined(arm, provider):
    arm.seed({"id": (set_id := arm.id("Microsoft.Compute/availabilitySets", "set")), "properties": {}})
    await provider.create(machine("a", vmSize="Standard_F2", availabilitySet="set"), join("a"))
    await provider.create(machine("b", availabilitySet="set", assignAvailabilitySet=False), join("b"))
    vms = [each["properties"] for each in arm.all("virtualMachines")]
    assert [each["storageProfile"]["imageReference"]["sku"] for each in vms] == ["server-gen1", "server"]
    assert [each.get("availabilitySet") for each in vms] == [{"id": set_id}, None]


async def test_the_way_out_comes_with_the_first_machine_and_goes_with_the_last(arm, tmp_path):
    network(arm, dual_stack=True)
    first, second = machine("first"), machine("second")
    async with opened(arm, tmp_path, networking=DUAL_STACK) as provider:
        await settle(provider.create(each, join(each.name)) for each in (first, second))
        await provider.delete(first)
        balancer = only(arm, "loadBalancers")["properties"]
        assert [each["name"] for each in balancer["outboundRules"]] == ["outbound", "outbound-IPv6"]
        assert [len(each["properties"]["backendIPConfigurations"]) for each in balancer["backendAddressPools"]] == [
            1,
            1,
        ]
        assert not balancer.get("loadBalancingRules")
        await provider.delete(second)
    assert not made(arm)


async def test_the_way_out_spares_what_services_have(arm, provider):
    await provider.create(worker := machine(), join())
    balancer, ip = only(arm, "loadBalancers"), arm.id(f"{estate.NETWORK}/publicIPAddresses", "service")
    frontend = {"name": "service", "properties": {"publicIPAddress": {"id": ip}}}
    balancer["properties"]["frontendIPConfigurations"].append(frontend)
    arm.seed({"id": ip, "sku": {"name": "Standard"}, "properties": {}}, balancer)
    await provider.delete(worker)
    assert made(arm) == [OUTBOUND[0], "publicIPAddresses/service"]
    assert [each["name"] for each in only(arm, "loadBalancers")["properties"]["frontendIPConfigurations"]] == [
        "service"
    ]


async def test_a_subnet_with_a_way_out_gets_no_other(arm, provider):
    arm.seed({"id": (gateway := arm.id(f"{estate.NETWORK}/natGateways", "nat")), "properties": {}})
    change_subnet(arm, natGateway={"id": gateway})
    await provider.create(machine(), join())
    assert not set(OUTBOUND) & set(made(arm))


async def interrupted(arm, work, step, how):
    """Whether there was a write of that number to fail."""
    task, loop, count = asyncio.ensure_future(work), asyncio.get_running_loop(), itertools.count()

    def kill(_):
        return next(count) == step and loop.call_soon_threadsafe(task.cancel)

    if how == "killed":
        fault = arm.fail("PUT|DELETE", match=kill, when="after")
    else:
        fault = arm.fail("PUT|DELETE", skip=step, when=how, status=400, code="BadRequest")
    with suppress(HostplaneError, asyncio.CancelledError):
        await task
    with arm.lock:  # the fatal request may still be under way
        arm.faults.clear()
        return fault.hits


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("how", ["before", "after", "operation", "killed"])
async def test_a_failure_at_any_step_leaves_nothing_and_makes_no_vm_twice(arm, tmp_path, provider, how, shape):
    """Each failure is followed by another process, which either goes on or deletes."""
    for phase in ("create, then go on", "create, then delete", "delete"):
        for step in itertools.count():
            worker, start = machine(**shape), len(arm.log)
            if phase == "delete":
                await provider.create(worker, join())
            async with opened(arm, tmp_path) as doomed:
                work = doomed.delete(worker) if phase == "delete" else doomed.create(worker, join())
                failed = await interrupted(arm, work, step, how)
            if phase == "create, then go on":
                assert await provider.find(worker) or await provider.create(worker, join())
                assert only(arm, "virtualMachines")["properties"]["provisioningState"] == "Succeeded"
            await provider.delete(worker)
            assert not made(arm), (phase, step)
            assert sum(str(each) == "PUT virtualMachines/worker" and each.status == 201 for each in arm.log[start:]) < 2
            if not failed:
                break
        assert step > 2


async def test_a_vm_that_is_still_being_made_is_waited_for(arm, tmp_path):
    worker = machine(assignPublicIP=True)
    async with opened(arm, tmp_path) as first, opened(arm, tmp_path) as second:
        arm.settings.operation_time = 0.2
        making = asyncio.create_task(first.create(worker, join()))
        while not arm.all("virtualMachines"):
            await asyncio.sleep(0.01)
        making.cancel()
        await second.create(worker, join())
    assert [str(each) for each in arm.log.writes if each.status < 400].count("PUT virtualMachines/worker") == 1


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_vm_removed_behind_our_back(arm, provider, shape):
    await provider.create(worker := machine(**shape), join())
    arm.remove(only(arm, "virtualMachines")["id"])
    assert await provider.find(worker) is None
    await provider.delete(worker)
    assert not made(arm)


async def test_an_outage_is_not_a_lost_vm(arm, provider):
    await provider.create(worker := machine(), join())
    arm.fail(status=404, code="Unknown", times=math.inf)
    with pytest.raises(HostplaneError):
        await provider.find(worker)


async def test_what_is_anothers_is_never_touched(arm, tmp_path):
    worker = machine(assignPublicIP=True)
    async with opened(arm, tmp_path) as provider, opened(arm, tmp_path, infra_id="its-clone") as clone:
        await provider.create(worker, join())
        arm.log.clear()
        for other, namesake in ((provider, machine(assignPublicIP=True)), (clone, worker)):
            assert await other.find(namesake) is None
            with pytest.raises(TerminalError, match="already exists"):
                await other.create(namesake, join())
            await other.delete(namesake)
    assert not arm.log.writes


async def test_only_the_clusters_credentials_count_and_they_rotate(arm, tmp_path, provider, monkeypatch):
    arm.login.secrets["ambient"] = "ambient"
    for name in ("AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"):
        monkeypatch.setenv(name, "ambient")
    await provider.create(worker := machine(), join())
    arm.login.secrets[login.CLIENT_ID] = "rotated"
    arm.login.revoke_tokens()
    with pytest.raises(HostplaneError, match="LoginFailed"):
        await provider.find(worker)
    write_files(arm, tmp_path, CREDENTIALS | {"AZURE_CLIENT_SECRET": "rotated"})
    assert await provider.find(worker)
    assert {client for client, _ in arm.login.attempts} == {login.CLIENT_ID}


async def test_a_machine_whose_own_secret_has_expired_is_still_found_and_deleted(arm, provider):
    arm.login.secrets["own"] = "first"
    instance = await provider.create(worker := machine(clientID="own", clientSecret="first"), join())
    arm.login.secrets["own"] = "second"
    arm.login.revoke_tokens()
    assert await provider.find(worker) == instance
    await provider.delete(worker)
    assert not made(arm)
    with pytest.raises(TerminalError, match="LoginFailed"):
        await provider.create(worker, join())


async def test_reads_grow_linearly(arm, provider):
    workers = [machine(f"worker-{index}") for index in range(40)]
    await settle(provider.create(each, join(each.name)) for each in workers)
    assert len(arm.log.reads) <= 2 * len(workers) + 5
    arm.log.clear()
    await settle(map(provider.delete, workers))
    assert len(arm.log.reads) <= 9 * len(workers)
    assert not made(arm)
