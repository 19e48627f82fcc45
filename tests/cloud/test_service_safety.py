"""What must never happen to load balancers, security groups and public IPs."""

import functools
import itertools
import math

import pytest

from hostplane.cloud.services.request import prefix_of
from hostplane.kube import kinds
from hostplane.kube.objects import Key
from tests.arm import captured
from tests.arm.traffic import Throttle
from tests.cloud.stage import DENY, INTERNAL, eventually, public_ip, service, unordered

NETWORK = "Microsoft.Network"
OFFICE = {"loadBalancerSourceRanges": ["198.51.100.0/24"]}
ELSEWHERE = {"azure-load-balancer-resource-group": "ips"}


async def test_what_others_own_is_left_as_it_is(stage):
    await stage.populate()
    arm, id = stage.arm, stage.arm.id(f"{NETWORK}/loadBalancers", "kubernetes")
    other_cluster = {"k8s-azure-cluster-name": "other", "k8s-azure-service": "default/web"}
    ips = [public_ip(arm, "egress", "203.0.113.200"), public_ip(arm, "mine", "203.0.113.201", owner="user")]
    outbound = {
        "protocol": "All",
        "frontendIPConfigurations": [{"id": f"{id}/frontendIPConfigurations/egress"}],
        "backendAddressPool": {"id": f"{id}/backendAddressPools/egress"},
    }
    parts = {
        "frontendIPConfigurations": [
            {
                "name": "egress",
                "properties": {"publicIPAddress": {"id": ips[0]["id"]}, "privateIPAllocationMethod": "Dynamic"},
            }
        ],
        "backendAddressPools": [{"name": "egress"}],
        "probes": [{"name": "theirs", "properties": {"protocol": "Tcp", "port": 22, "futureField": 1}}],
        "loadBalancingRules": [],
        "outboundRules": [{"name": "out", "properties": outbound}],
    }
    arm.seed(*ips, public_ip(arm, f"other-a{'0' * 31}", "203.0.113.202", **other_cluster))
    arm.seed({"id": id, "sku": {"name": "Standard"}, "tags": {"cost": "7"}, "properties": parts | {"futureField": 2}})
    before = captured.snapshot(arm)
    ssh = {"access": "Allow", "direction": "Inbound", "priority": 500, "protocol": "Tcp", "sourceAddressPrefix": "*"}
    ssh |= {"sourcePortRange": "*", "destinationAddressPrefix": "*", "destinationPortRange": "22"}
    [group] = arm.all("networkSecurityGroups")
    added = group | {"properties": {"securityRules": [{"name": "ssh", "properties": ssh}]}}
    edits = [added]
    arm.fail("PUT", "networkSecurityGroups", match=lambda _: edits and arm.seed(edits.pop()))  # just ahead of our write
    async with stage.running():
        assert len(await stage.serve(service("web"), service("named", notes={"azure-pip-name": "mine"}))) == 2
        await stage.remove("web", "named")
    after = captured.snapshot(arm)
    after["loadBalancers"][0]["properties"]["backendAddressPools"].remove({"name": "kubernetes", "properties": {}})
    for key in ("loadBalancers", "publicIPAddresses"):
        assert unordered(after[key]) == unordered(before[key])
    assert [rule["name"] for rule in stage.security_rules()] == ["ssh"]
    assert [request.status for request in arm.log.refused if request.method == "PUT"] == [412]
    assert all(request.headers.keys() & {"If-Match", "If-None-Match"} for request in arm.log.writes)


@pytest.mark.parametrize(
    ("notes", "reason"),
    [
        ({"azure-pls-create": "true"}, "azure-pls-create"),
        ({"azure-load-balancer-internal": "yes"}, "must be true or false"),
        ({"azure-pip-name": "absent"}, "does not exist"),
        (INTERNAL | {"azure-load-balancer-internal-subnet": "absent"}, "no subnet 'absent'"),
        ({"azure-load-balancer-resource-group": "absent"}, "ResourceGroupNotFound"),
    ],
)
async def test_a_refused_service_keeps_what_it_has(stage, notes, reason):
    await stage.populate()
    async with stage.running():
        [ip] = await stage.serve(service("web", notes=DENY, **OFFICE))
        before = captured.snapshot(stage.arm)
        assert await stage.serve(service("web", 8080, notes=notes)) == [ip]
        await stage.event("web", "SyncLoadBalancerFailed", reason)
        assert await stage.serve(service("other"))
        await stage.remove("other")
        assert captured.snapshot(stage.arm) == before
        await stage.remove("web")
    assert not stage.arm.all("publicIPAddresses")


@pytest.mark.parametrize("when", ["before", "operation"])
@pytest.mark.parametrize(
    ("path", "poison"),
    [("loadBalancers", "6666"), ("networkSecurityGroups", "6666"), ("publicIPAddresses", "default/bad")],
)
async def test_a_service_that_azure_rejects_blocks_no_other(stage, path, poison, when):
    await stage.populate()
    how = {"status": 400, "code": "Nope", "times": math.inf, "when": when}
    stage.arm.fail(
        "PUT",
        path,
        match=lambda request: f"'{poison}'" in str(request.body) or f": {poison}," in str(request.body),
        **how,
    )
    await stage.create(service("bad", 6666), *(service(f"s{index}") for index in range(4)))
    async with stage.running():
        await stage.event("bad", "SyncLoadBalancerFailed", "Nope")
        assert all([await stage.ingress(f"s{index}") for index in range(4)])
        assert not await stage.ingress("bad")
        assert await stage.serve(service("later"))
        assert await stage.serve(service("bad", 80, notes=INTERNAL))


def doors(stage):
    """Each port that leads to the Nodes, with who can get through the security group to it."""
    addresses = {each["id"].lower(): each["properties"]["ipAddress"] for each in stage.arm.all("publicIPAddresses")}
    found = set()
    for balancer in ("kubernetes", "kubernetes-internal"):
        fronts = {each["name"]: each for each in stage.parts("frontendIPConfigurations", balancer)}
        for rule in stage.parts("loadBalancingRules", balancer):
            front = fronts[rule["frontendIPConfiguration"]["id"].rpartition("/")[2]]
            ip = front.get("privateIPAddress") or addresses[front["publicIPAddress"]["id"].lower()]
            named = [each for each in stage.security_rules() if f"'{ip}'" in str(each)]
            sources = {
                each["sourceAddressPrefix"]
                for each in named
                if str(rule["frontendPort"]) in each.get("destinationPortRanges", [])
            }
            if not any(each["access"] == "Deny" for each in named):
                sources.add("VirtualNetwork")  # by Azure's default rules
            found |= {(rule["name"][:32], ip, rule["frontendPort"], source) for source in sources}
    return found


PINNED = {"azure-pip-name": "mine"}
LOCKED = service("a", 80, notes=INTERNAL | DENY, **OFFICE)


@pytest.mark.parametrize("slow", ["loadBalancers", "networkSecurityGroups"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, LOCKED),
        (LOCKED, None),
        (LOCKED, service("a", 80, notes=INTERNAL | DENY, loadBalancerIP="10.224.9.9", **OFFICE)),
        (LOCKED, service("a", 81, notes=INTERNAL)),
        (service("a", 80, notes=INTERNAL), service("a", 81, notes=INTERNAL | DENY, **OFFICE)),
        (service("a", 80, notes=PINNED), service("b", 80, notes=PINNED, **OFFICE)),
        (service("a", 80, notes=PINNED, **OFFICE), service("b", 80, notes=PINNED)),
    ],
)
async def test_no_port_is_ever_open_wider_than_asked(stage, before, after, slow):
    await stage.populate()
    stage.arm.seed(public_ip(stage.arm, "mine", "203.0.113.201"))
    async with stage.running():
        await stage.serve(*filter(None, [before]))
    at_first, seen = doors(stage), set()
    if before and (not after or Key.of(after) != Key.of(before)):
        await stage.kube.delete(kinds.SERVICE, "a", "default")
    if after:
        await stage.put(after)
    turns = itertools.count()
    stage.arm.fail("PUT|DELETE", match=lambda _: seen.update(doors(stage)))
    # Each write of one kind is put off once, so that any write made alongside it lands first.
    stage.arm.fail("PUT|DELETE", slow, match=lambda _: next(turns) % 2 == 0, times=math.inf)
    async with stage.running():
        await stage.settle()
    assert doors(stage) != at_first
    assert seen <= at_first | doors(stage)


async def test_a_range_that_cannot_be_read_closes_the_service(stage):
    await stage.populate()
    async with stage.running():
        await stage.serve(service("web", notes={"azure-allowed-ip-ranges": "10.0.0.1/8"}))
        await stage.event("web", "InvalidAllowedIPRanges", "10.0.0.1/8")
    assert [rule["access"] for rule in stage.security_rules()] == ["Deny"]


@pytest.mark.parametrize("write", range(11))
async def test_a_crash_at_any_write_leaks_nothing(stage, write):
    """The Service is made, moved to an IP in another resource group, and removed. After the crash it changes again."""
    await stage.populate(1)
    stage.arm.add_group("ips")
    steps = [
        (service("web"), ["rg"]),
        (service("web", notes=ELSEWHERE), ["ips"]),
        (service("web", type="ClusterIP"), []),
    ]

    def has_reached(groups):
        held = [each["id"].split("/")[4] for each in stage.arm.all("publicIPAddresses")]
        return program.done() or (held == groups and len(stage.security_rules()) == len(groups))

    async with stage.running() as program:
        # The program ends as this write arrives, and the write then takes effect.
        stage.arm.fail("PUT|DELETE", match=lambda _: len(stage.arm.log.writes) == write + 1 and not program.cancel())
        for step, groups in steps:
            await stage.put(step)
            await eventually(functools.partial(has_reached, groups))
        await eventually(program.done)
    stage.arm.faults.clear()
    await stage.put(service("web", notes=INTERNAL))
    async with stage.running():
        await stage.settle()
        assert not stage.arm.all("publicIPAddresses") + stage.security_rules()
        await stage.remove("web")
    assert not stage.arm.all("loadBalancers")


async def test_a_service_stays_while_the_group_of_its_ip_is_forbidden(stage):
    await stage.populate()
    stage.arm.add_group("ips")
    async with stage.running():
        await stage.serve(service("web", notes=ELSEWHERE))
        stage.arm.fail("GET", "resourceGroups/ips/", status=403, code="AuthorizationFailed", times=math.inf)
        await stage.kube.delete(kinds.SERVICE, "web", "default")
        assert await stage.serve(service("other", notes=INTERNAL))
        assert not await stage.is_gone(kinds.SERVICE, "web", "default")
        await stage.event("web", "SyncLoadBalancerFailed", "AuthorizationFailed")
    stage.arm.faults.clear()
    async with stage.running():
        await stage.remove("web")
    assert not stage.arm.all("publicIPAddresses")


async def test_a_service_whose_finalizer_was_torn_off_is_cleaned_up(stage):
    await stage.populate()
    async with stage.running():
        await stage.serve(service("web"), service("stays"))
    await stage.kube.patch(kinds.SERVICE, Key("default", "web"), {"metadata": {"finalizers": None}})
    await stage.remove("web")
    async with stage.running():
        await stage.settle()
    prefix = prefix_of(await stage.kube.get(kinds.SERVICE, "stays", "default"))
    assert [each["name"] for each in stage.arm.all("publicIPAddresses")] == [f"kubernetes-{prefix}"]
    assert [each["name"] for each in stage.parts("frontendIPConfigurations")] == [prefix]


async def test_lost_answers_failed_operations_and_throttling_are_outlasted(stage):
    await stage.populate()
    arm = stage.arm
    arm.settings.operation_time, arm.settings.throttle = 0.01, Throttle(writes=(4, 10))
    arm.fail("PUT", "publicIPAddresses", when="after", status=0)
    arm.fail("PUT", "publicIPAddresses", when="operation", skip=1)
    arm.fail("PUT", "loadBalancers", when="operation")
    arm.fail("PUT", "networkInterfaces", when="operation")
    await stage.create(service("a"), service("b"), service("c"))
    async with stage.running():
        for name in "abc":
            await eventually(lambda name=name: stage.ingress(name))
        await eventually(lambda: all(each["properties"]["provisioningState"] == "Succeeded" for each in arm.all()))
    assert len(arm.all("publicIPAddresses")) == len(stage.parts("loadBalancingRules")) == 3
    assert all(fault.hits for fault in arm.faults)
