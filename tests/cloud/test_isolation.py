"""One Service's trouble stays its own, and so does another cluster's."""

import math

from hostplane.cloud.services import batch
from hostplane.cloud.services.request import prefix_of
from hostplane.kube import kinds
from hostplane.kube.objects import Key
from tests.arm import captured
from tests.cloud.stage import eventually, public_ip, service

ELSEWHERE = {"azure-load-balancer-resource-group": "ips"}
ALWAYS = {"status": 400, "code": "Nope", "times": math.inf}


def frontends(request):
    return [each["name"] for each in request.body["properties"]["frontendIPConfigurations"]]


async def test_a_cluster_of_the_same_name_keeps_its_ips_in_a_shared_resource_group(stage):
    await stage.populate()
    arm = stage.arm
    arm.add_group("ips")
    for digit, name in enumerate(("default/web", "default/theirs")):
        tags = {"k8s-azure-cluster-name": "kubernetes", "k8s-azure-service": name}
        ip = public_ip(arm, f"kubernetes-a{str(digit) * 31}", f"203.0.113.20{digit}", **tags)
        arm.seed(ip | {"id": ip["id"].replace("/rg/", "/ips/")})
    frontend = {"name": "theirs", "properties": {"publicIPAddress": {"id": arm.all("publicIPAddresses")[0]["id"]}}}
    id = arm.id("Microsoft.Network/loadBalancers", "kubernetes", group="ips")
    arm.seed({"id": id, "properties": {"frontendIPConfigurations": [frontend]}})
    before = captured.snapshot(arm)
    async with stage.running():
        assert await stage.serve(service("web", notes=ELSEWHERE))
        await stage.remove("web")
    assert captured.snapshot(arm) == before


async def test_a_slow_ip_holds_up_no_other_service(stage, monkeypatch):
    monkeypatch.setattr(batch, "_IP_SECONDS", 1)
    await stage.populate()
    busy = {"status": 429, "code": "RetryableErrorDueToAnotherOperation", "times": math.inf}
    stage.arm.fail("PUT", "publicIPAddresses", match=lambda request: "default/slow" in str(request.body), **busy)
    await stage.create(service("slow"), service("web"))
    async with stage.running():
        await eventually(lambda: stage.ingress("web"))
        stage.arm.faults.clear()
        await eventually(lambda: stage.ingress("slow"))


async def test_a_rejected_label_on_a_shared_ip_fails_only_the_service_that_asked(stage):
    await stage.populate()
    stage.arm.seed(public_ip(stage.arm, "mine", "203.0.113.201"))
    stage.arm.fail("PUT", "publicIPAddresses", **ALWAYS)
    shared = {"azure-pip-name": "mine"}
    await stage.create(
        service("web", notes=shared), service("bad", 81, notes=shared | {"azure-dns-label-name": "taken"})
    )
    async with stage.running():
        await stage.event("bad", "SyncLoadBalancerFailed", "Nope")
        assert await stage.ingress("web") == ["203.0.113.201"]


async def test_a_frontend_that_cannot_be_removed_holds_up_no_other_service(stage):
    """As when a Private Link service is attached to it, and its Service was then deleted by force."""
    await stage.populate()
    async with stage.running():
        await stage.serve(service("stuck"), service("web"))
        prefix = prefix_of(await stage.kube.get(kinds.SERVICE, "stuck", "default"))
        stage.arm.fail("PUT", "loadBalancers", match=lambda request: prefix not in frontends(request), **ALWAYS)
        await stage.kube.delete(kinds.SERVICE, "stuck", "default")
        await stage.event("stuck", "SyncLoadBalancerFailed", "Nope")
        await stage.kube.patch(kinds.SERVICE, Key("default", "stuck"), {"metadata": {"finalizers": None}})
        assert await stage.serve(service("later"))
        stage.arm.faults.clear()
        await eventually(lambda: prefix not in str(stage.arm.all()))


async def test_a_load_balancer_with_a_preconfigured_pool_is_neither_filled_nor_deleted(stage):
    stage.configure(preConfiguredBackendPoolLoadBalancerTypes="all")
    await stage.populate()
    async with stage.running():
        assert await stage.serve(service("web"))
        await stage.remove("web")
    assert [pool["name"] for pool in stage.parts("backendAddressPools")] == ["kubernetes"]
    assert not stage.parts("frontendIPConfigurations") + stage.arm.all("publicIPAddresses")
    assert not any("networkInterfaces" in request.path for request in stage.arm.log.writes)
