"""What Services get, beyond the captured cases."""

import pytest

from hostplane.cloud.services.request import prefix_of
from hostplane.kube import kinds
from hostplane.kube.objects import Key
from tests.arm import estate
from tests.cloud.stage import INTERNAL, eventually, service, unregistered

DUAL = {"ipFamilyPolicy": "RequireDualStack"}
EXCLUDED = {"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": "true"}}}
DOOMED = {"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}}


def members(stage, balancer="kubernetes"):
    """For each pool, how many NICs and how many addresses it has."""
    return {
        pool["name"]: (len(pool.get("backendIPConfigurations", [])), len(pool.get("loadBalancerBackendAddresses", [])))
        for pool in stage.parts("backendAddressPools", balancer)
    }


async def test_many_services_share_their_writes(stage):
    stage.configure(loadBalancerBackendPoolConfigurationType="nodeIP")
    await stage.populate()
    await stage.create(*(service(f"s{index}") for index in range(20)))
    async with stage.running():
        await stage.settle()
        assert len(stage.arm.log.writes) == 22
        [rule] = stage.security_rules()
        assert len(rule["destinationAddressPrefixes"]) == 20
        await stage.remove(*(f"s{index}" for index in range(20)))
    assert not stage.arm.all("publicIPAddresses") + stage.arm.all("loadBalancers") + stage.security_rules()


@pytest.mark.parametrize("notes", [{}, INTERNAL], ids=["public", "internal"])
async def test_a_shared_address_goes_with_its_last_user(stage, notes):
    await stage.populate()
    balancer = "kubernetes-internal" if notes else "kubernetes"
    async with stage.running():
        [ip] = await stage.serve(service("first", 80, notes=notes))
        assert await stage.serve(service("second", 443, notes=notes, loadBalancerIP=ip)) == [ip]
        assert await stage.serve(service("clash", 80, notes=notes, loadBalancerIP=ip)) == []
        await stage.event("clash", "SyncLoadBalancerFailed", "port 80 of this address is taken by default/first")
        tags = [each["tags"]["k8s-azure-service"] for each in stage.arm.all("publicIPAddresses")]
        assert tags == ([] if notes else ["default/first,default/second"])
        await stage.remove("clash", "first")
        [frontend] = stage.parts("frontendIPConfigurations", balancer)
        assert [rule["frontendPort"] for rule in stage.parts("loadBalancingRules", balancer)] == [443]
        assert await stage.ingress("second") == [ip] != [frontend["name"]]
        await stage.remove("second")
    assert not stage.arm.all("publicIPAddresses") + stage.arm.all("loadBalancers") + stage.security_rules()


async def test_two_services_swap_their_ports(stage):
    await stage.populate()
    async with stage.running():
        [ip] = await stage.serve(service("a", 80))
        await stage.serve(service("b", 81, loadBalancerIP=ip))
    a, b = await stage.put(service("a", 81)), await stage.put(service("b", 80, loadBalancerIP=ip))
    async with stage.running():
        await stage.settle()
    assert {rule["name"] for rule in stage.parts("loadBalancingRules")} == {
        f"{prefix_of(a)}-TCP-81",
        f"{prefix_of(b)}-TCP-80",
    }


async def test_dual_stack(stage):
    await stage.populate(dual_stack=True)
    [web, inner, six] = await stage.create(
        service("web", **DUAL), service("inner", notes=INTERNAL, **DUAL), service("six", ipFamilies=["IPv6"])
    )
    async with stage.running():
        await stage.settle()
    names = {f"kubernetes-{prefix_of(web)}", f"kubernetes-{prefix_of(web)}-IPv6", f"kubernetes-{prefix_of(six)}"}
    assert {each["name"] for each in stage.arm.all("publicIPAddresses")} == names
    assert [":" in ip for name in ("web", "inner", "six") for ip in await stage.ingress(name)] == [False, True] * 2 + [
        True
    ]
    assert members(stage) == members(stage, "kubernetes-internal") == {"kubernetes": (2, 0), "kubernetes-IPv6": (2, 0)}
    rules = stage.parts("loadBalancingRules", "kubernetes-internal")
    assert {rule["name"]: (rule["backendPort"], rule["enableFloatingIP"]) for rule in rules} == {
        f"{prefix_of(inner)}-TCP-80": (80, True),
        f"{prefix_of(inner)}-TCP-80-IPv6": (inner["spec"]["ports"][0]["nodePort"], False),
    }


@pytest.mark.parametrize("vm_type", ["standard", "vmss", "vmssflex"])
async def test_pools_follow_the_nodes(stage, vm_type):
    stage.arm.settings.operation_time = 0.01
    stage.configure(vmType=vm_type)
    estate.network(stage.arm)
    flexible = vm_type == "vmssflex"
    machines = (
        estate.virtual_machines(stage.arm, 6)
        if vm_type == "standard"
        else estate.scale_set(stage.arm, 6, flexible=flexible)
    )
    nodes = [machine.node() for machine in machines]
    nodes[4]["metadata"]["labels"]["node-role.kubernetes.io/control-plane"] = ""
    await stage.create(*nodes[:5])
    async with stage.running():
        await stage.serve(service("web"))
        assert members(stage) == {"kubernetes": (4, 0)}
        assert all("backendAddressPools/kubernetes" in str(each) for each in stage.arm.all("virtualMachineScaleSets"))
        await stage.create(nodes[5])
        await eventually(lambda: members(stage) == {"kubernetes": (5, 0)})
        await stage.kube.patch(kinds.NODE, Key.of(nodes[0]), EXCLUDED)
        await stage.kube.delete(kinds.NODE, machines[1].name)
        await eventually(lambda: members(stage) == {"kubernetes": (3, 0)})
        await stage.remove("web")
    assert "backendAddressPools" not in str(stage.arm.all())


async def test_a_new_node_is_initialised_and_joins_with_few_reads(stage):
    await stage.populate(5)
    async with stage.running():
        await stage.serve(service("web"))
        [machine] = estate.virtual_machines(stage.arm, 1, start=5)
        stage.arm.log.clear()
        await stage.create(unregistered(machine))
        await eventually(lambda: members(stage) == {"kubernetes": (6, 0)})
    assert not any("node-000" in request.path for request in stage.arm.log)
    assert list(map(str, stage.arm.log.writes)) == ["PUT networkInterfaces/node-005-nic"]


async def test_the_kind_of_pool_can_change_both_ways(stage):
    await stage.populate()
    await stage.put(service("web"))
    for kind, counts in (("nodeIPConfiguration", (2, 0)), ("nodeIP", (0, 2)), ("nodeIPConfiguration", (2, 0))):
        stage.configure(loadBalancerBackendPoolConfigurationType=kind)
        async with stage.running():
            await stage.settle()
        assert members(stage) == {"kubernetes": counts}


async def test_without_floating_ip_the_security_group_names_the_nodes(stage):
    machines = await stage.populate()
    notes = {"azure-disable-load-balancer-floating-ip": "true", "azure-allowed-service-tags": "AzureCloud"}
    async with stage.running():
        await stage.serve(service("web", {"port": 80, "nodePort": 30080}, notes=notes))
    await stage.kube.patch(kinds.NODE, Key("", machines[0].name), DOOMED)
    async with stage.running():
        await stage.settle()
    assert members(stage) == {"kubernetes": (2, 0)}  # so the Node that is about to go still gets traffic
    [rule], [allow] = stage.parts("loadBalancingRules"), stage.security_rules()
    assert (rule["backendPort"], rule["enableFloatingIP"]) == (30080, False)
    assert (allow["sourceAddressPrefix"], allow["destinationPortRanges"]) == ("AzureCloud", ["30080"])
    assert allow["destinationAddressPrefixes"] == [machine.ips[0] for machine in machines]


async def test_priorities_follow_the_order_of_services_protocols_and_tags(stage):
    await stage.populate()
    notes = {"azure-allowed-service-tags": "Storage,AzureCloud", "azure-allowed-ip-ranges": "10.0.0.0/8"}
    await stage.create(service("a", {"port": 53, "protocol": "UDP"}, 80, notes=notes))
    await stage.create(service("b"))
    async with stage.running():
        await stage.settle()
    rules = sorted(stage.security_rules(), key=lambda rule: rule["priority"])
    assert [(rule["protocol"], rule["sourceAddressPrefix"]) for rule in rules] == [
        *((protocol, source) for protocol in ("Tcp", "Udp") for source in ("Storage", "AzureCloud", "10.0.0.0/8")),
        ("Tcp", "Internet"),
    ]


async def test_high_availability_ports_in_a_subnet_with_the_shared_probe(stage):
    stage.configure(clusterServiceLoadBalancerHealthProbeMode="shared")
    await stage.populate()
    notes = {"azure-load-balancer-internal-subnet": "ilb", "azure-load-balancer-enable-high-availability-ports": "true"}
    [held] = await stage.create(service("web", 80, 443, notes=INTERNAL | notes, loadBalancerIP="10.225.0.9"))
    async with stage.running():
        await stage.settle()
    [rule], [probe] = (stage.parts(kind, "kubernetes-internal") for kind in ("loadBalancingRules", "probes"))
    assert (rule["name"], rule["protocol"], rule["frontendPort"]) == (f"{prefix_of(held)}-ilb-TCP-80", "All", 0)
    assert (probe["name"], probe["port"]) == ("cluster-service-shared-health-probe", 10256)
    assert await stage.ingress("web") == ["10.225.0.9"]


async def test_new_ip_tags_replace_the_ip(stage):
    await stage.populate()
    async with stage.running():
        await stage.serve(service("web"), service("other"))
        [ip] = await stage.serve(service("web", notes={"azure-pip-ip-tags": "RoutingPreference=Internet"}))
    [held] = [each["properties"] for each in stage.arm.all("publicIPAddresses") if each["properties"].get("ipTags")]
    assert (held["ipAddress"], held["ipTags"]) == (ip, [{"ipTagType": "RoutingPreference", "tag": "Internet"}])


async def test_a_service_of_another_type_or_class_has_no_load_balancer(stage):
    await stage.populate()
    async with stage.running():
        await stage.serve(service("web"))
        await stage.serve(service("web", type="ClusterIP"), service("theirs", loadBalancerClass="example.com/other"))
    assert not stage.arm.all("publicIPAddresses") + stage.arm.all("loadBalancers")
    assert not any(each["metadata"].get("finalizers") for each in await stage.kube.list_all(kinds.SERVICE))


async def test_nothing_is_written_while_another_holds_the_resource_lock(stage):
    await stage.populate()
    spec = {"holderIdentity": "aks", "leaseDurationSeconds": 900, "renewTime": "2999-01-01T00:00:00.000000Z"}
    await stage.create(kinds.LEASE.new("aks-managed-resource-locker", "kube-system", spec=spec), service("web"))
    async with stage.running():
        await stage.event("web", "SyncLoadBalancerFailed", "aks holds the Lease")
        assert not stage.arm.log.writes
        await stage.kube.delete(kinds.LEASE, "aks-managed-resource-locker", "kube-system")
        await eventually(lambda: stage.ingress("web"))
    lease = await stage.kube.get(kinds.LEASE, "aks-managed-resource-locker", "kube-system")
    assert not lease["spec"].get("holderIdentity")
