"""What the simulator enforces, as the client sees it."""

import math

import pytest

from hostplane.azure import resource_types as types
from hostplane.azure.ids import ResourceId
from tests.arm import estate
from tests.arm.simulator import GROUP, SUBSCRIPTION
from tests.azure.support import (
    IP,
    LB,
    NSG,
    POOL,
    SUBNET,
    balancer,
    child,
    failure,
    link,
    nic,
    public_ip,
    resource,
    rid,
    standard,
    virtual_machine,
)

NIC, VM, TABLE = rid(types.NIC, "nic"), rid(types.VM, "vm"), rid(types.ROUTE_TABLE, "rt")
PUBLIC = child("front", publicIPAddress=link(IP))


def rule(name, **properties):
    front = link(LB.child("frontendIPConfigurations", "front"))
    return child(name, frontendIPConfiguration=front, protocol="Tcp", frontendPort=80, **properties)


def fixed(address):
    return child("front", subnet=link(SUBNET), privateIPAllocationMethod="Static", privateIPAddress=address)


def allow(name, priority, destinations=("10.0.0.1",)):
    sides = {"sourceAddressPrefix": "Internet", "destinationAddressPrefixes": list(destinations)}
    ports = {"sourcePortRange": "*", "destinationPortRange": "80"}
    return child(name, priority=priority, direction="Inbound", access="Allow", protocol="Tcp", **sides, **ports)


def route(name, prefix):
    return child(name, addressPrefix=prefix, nextHopType="VirtualAppliance", nextHopIpAddress="10.224.0.4")


def addresses(count):
    return [f"10.0.{n // 256}.{n % 256}" for n in range(count)]


REFUSED = [
    ("InvalidResourceReference", LB, balancer(child("front", publicIPAddress=link(rid(types.PUBLIC_IP, "no"))))),
    ("InvalidResourceReference", LB, balancer(loadBalancingRules=[rule("a", probe=link(LB.child("probes", "no")))])),
    ("InvalidResourceReference", NIC, nic(loadBalancerBackendAddressPools=[link(POOL)])),
    ("RulesUseSameFrontendPortAndProtocol", LB, balancer(loadBalancingRules=[rule("a"), rule("b")])),
    ("PublicIPReferencedByMultipleIPConfigs", LB, balancer(PUBLIC, PUBLIC | {"name": "other"})),
    ("PublicIPAndLBSkuDoNotMatch", LB, balancer(PUBLIC) | {"sku": {"name": "Basic"}}),
    ("PrivateIPAddressInUse", LB, balancer(fixed("10.224.0.4"))),
    ("PrivateIPAddressNotInSubnet", LB, balancer(fixed("10.9.9.9"))),
    ("DuplicateResourceName", LB, balancer(backendAddressPools=[child("a"), child("A")])),
    ("DnsRecordInUse", rid(types.PUBLIC_IP, "other"), public_ip(dnsSettings={"domainNameLabel": "taken"})),
    ("InvalidResourceName", rid(types.PUBLIC_IP, "x" * 81), public_ip()),
    ("SecurityRuleConflict", NSG, resource(securityRules=[allow("a", 500), allow("b", 500)])),
    ("SecurityRuleCountLimitReached", NSG, resource(securityRules=[allow(f"r{n}", 100 + n) for n in range(1001)])),
    ("SecurityRuleAddressLimitReached", NSG, resource(securityRules=[allow("a", 500, addresses(4001))])),
    ("RouteConflict", TABLE, resource(routes=[route("a", "10.1.0.0/24"), route("b", "10.1.0.0/24")])),
    ("RouteCountLimitReached", TABLE, resource(routes=[route(ip, f"{ip}/32") for ip in addresses(401)])),
    ("NicInUse", VM, virtual_machine(rid(types.NIC, "node-000-nic"))),
    ("InvalidParameter", VM, virtual_machine(rid(types.NIC, "node-000-nic"), size="Huge")),
]


async def test_invalid_writes_are_refused_and_change_nothing(arm, client):
    estate.virtual_machines(arm, 1)
    await client.put(IP, public_ip(dnsSettings={"domainNameLabel": "taken"}))
    before = arm.all()
    for code, id, body in REFUSED:
        error = await failure(client.put(id, body))
        assert (error.code, error.invalid) == (code, True)
        assert arm.all() == before


async def test_a_public_ip_knows_its_frontend_and_is_held_by_it(client):
    alone = await client.put(IP, public_ip())
    made = await client.put(LB, balancer(PUBLIC))
    attached = await client.get(IP)
    assert attached["properties"]["ipConfiguration"] == link(made["properties"]["frontendIPConfigurations"][0]["id"])
    assert attached["etag"] != alone["etag"]
    assert (await failure(client.delete(IP))).code == "PublicIPAddressCannotBeDeleted"
    assert (await failure(client.put(NIC, nic(publicIPAddress=link(IP))))).code == "PublicIPAddressInUse"
    await client.delete(LB)
    await client.delete(IP)


async def test_a_failed_resource_cannot_be_linked_to(arm, client):
    arm.fail(when="operation")
    await failure(client.put(IP, public_ip()))
    assert (await failure(client.put(LB, balancer(PUBLIC)))).code == "ReferencedResourceNotProvisioned"


async def test_put_replaces_children_which_share_the_etag_and_keep_their_address(client):
    first = await client.put(LB, balancer(loadBalancingRules=[rule("a")]))
    assert (await client.get(POOL))["etag"] == first["etag"]
    second = await client.put(LB, balancer())
    assert await client.find(LB.child("loadBalancingRules", "a")) is None
    frontends = [made["properties"]["frontendIPConfigurations"][0]["properties"] for made in (first, second)]
    assert [frontend["privateIPAddress"] for frontend in frontends] == ["10.224.128.0"] * 2
    members = [child("node", ipAddress="10.224.0.4")]
    pool = {"properties": {"virtualNetwork": link(SUBNET.parent), "loadBalancerBackendAddresses": members}}
    assert (await failure(client.put(POOL, pool, etag=first["etag"]))).stale
    assert (await client.put(POOL, pool, etag=second["etag"]))["etag"] == (await client.get(LB))["etag"]


async def test_nics_join_a_pool_by_themselves_and_leave_with_the_load_balancer(client):
    empty = await client.put(LB, balancer())
    await client.put(NIC, nic(loadBalancerBackendAddressPools=[link(POOL)]))
    assert (await failure(client.put(LB, empty, etag=empty["etag"]))).stale
    await client.put(LB, empty)
    members = (await client.get(POOL))["properties"]["backendIPConfigurations"]
    assert members == [link(NIC.child("ipConfigurations", "primary"))]
    await client.delete(LB)
    assert not (await client.get(NIC))["properties"]["ipConfigurations"][0]["properties"][
        "loadBalancerBackendAddressPools"
    ]


async def test_a_scale_set_instance_holds_its_load_balancer(arm, client):
    id = ResourceId.parse(estate.scale_set(arm, 2)[0].id)
    await client.put(LB, balancer())
    profile = (await client.get(id))["properties"]["networkProfileConfiguration"]
    configuration = profile["networkInterfaceConfigurations"][0]["properties"]["ipConfigurations"][0]["properties"]
    configuration["loadBalancerBackendAddressPools"] = [link(POOL)]
    await client.put(id, resource(networkProfileConfiguration=profile))
    nics = await client.list_children(id.parent, "networkInterfaces")
    members = (await client.get(POOL))["properties"]["backendIPConfigurations"]
    assert members == [link(nics[0]["properties"]["ipConfigurations"][0]["id"])]
    assert (await failure(client.delete(LB))).code == "LoadBalancerInUseByVirtualMachineScaleSet"
    await client.delete(id)
    await client.delete(LB)


async def test_instance_views_come_only_when_asked_for_in_the_right_way(arm, client):
    arm.set_power(estate.scale_set(arm, 1, flexible=True)[0].id, "deallocated")
    estate.virtual_machines(arm, 1)
    expand = {"$expand": "instanceView"}
    assert not any("instanceView" in vm["properties"] for vm in await client.list(SUBSCRIPTION, GROUP, types.VM))
    assert (await failure(client.list(SUBSCRIPTION, GROUP, types.VM, expand))).invalid
    members = {"$filter": f"'virtualMachineScaleSet/id' eq '{rid(types.SCALE_SET, 'pool')}'"}
    [vm] = await client.list(SUBSCRIPTION, GROUP, types.VM, expand | members)
    assert {"code": "PowerState/deallocated"} in vm["properties"]["instanceView"]["statuses"]


@pytest.mark.parametrize(("option", "left"), [("Delete", 0), ("Detach", 4)])
async def test_the_life_of_a_vm(arm, client, option, left):
    heard, before = [], len(arm.all())
    arm.on_vm_created.append(lambda vm, data: heard.append((vm["name"], data)))
    arm.on_vm_deleted.append(lambda vm: heard.append(vm["name"]))
    await client.put(IP, public_ip())
    await client.put(NIC, nic(publicIPAddress=link(IP) | {"properties": {"deleteOption": option}}))
    for _ in range(2):
        vm = await client.put(VM, virtual_machine(NIC, option, b"join"))
    assert "customData" not in vm["properties"]["osProfile"]
    assert arm.custom_data(VM) == b"join"
    assert (await failure(client.put(VM, virtual_machine(NIC, option, b"other")))).code == "PropertyChangeNotAllowed"
    disks = await client.list(SUBSCRIPTION, GROUP, types.DISK)
    assert [disk["managedBy"] for disk in disks] == [str(VM)] * 2
    for held in (NIC, ResourceId.parse(disks[0]["id"])):
        assert (await failure(client.delete(held))).invalid
    await client.delete(VM)
    assert (heard, len(arm.all()) - before) == ([("vm", b"join"), "vm"], left)


async def test_a_nat_gateway_is_held_by_its_subnet(client):
    gateway = rid(types.NAT_GATEWAY, "nat")
    await client.put(IP, public_ip())
    await client.put(gateway, standard(publicIpAddresses=[link(IP)]))
    subnet = await client.get(SUBNET)
    subnet["properties"]["natGateway"] = link(gateway)
    await client.put(SUBNET, subnet, etag=subnet["etag"])
    assert (await client.get(gateway))["properties"]["subnets"] == [link(SUBNET)]
    assert (await failure(client.delete(gateway))).invalid


async def test_the_region_describes_itself(client):
    provider = await client.provider(SUBSCRIPTION, "Microsoft.Compute")
    assert provider["resourceTypes"][0]["zoneMappings"] == [{"location": "East US", "zones": ["1", "2", "3"]}]
    skus = await client.list(SUBSCRIPTION, None, types.SKU, {"$filter": "location eq 'eastus'"})
    assert "Standard_B2s" in [sku["name"] for sku in skus]


async def test_a_fault_can_pick_its_request_by_content(arm, client):
    fault = arm.fail(match=lambda request: "bad" in str(request.body), status=400, code="Bad", times=math.inf)
    await client.put(IP, public_ip())
    assert (await failure(client.put(IP, public_ip() | {"tags": {"bad": ""}}))).code == "Bad"
    assert fault.hits == 1
