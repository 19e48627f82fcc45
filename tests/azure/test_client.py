"""The client's side of ARM's protocol."""

import asyncio
import dataclasses
import math

import pytest

from hostplane.azure import resource_types as types
from hostplane.azure.errors import ArmError, OperationFailed
from hostplane.azure.transport import Answer, Route
from tests.arm import estate
from tests.arm.simulator import GROUP, SUBSCRIPTION, Simulator
from tests.arm.traffic import Throttle
from tests.azure.support import IP, LB, NSG, POOL, QUICK, balancer, connect, failure, link, public_ip, resource, rid


@pytest.mark.parametrize("settings", [{}, {"operation_time": None}, {"location_polling": True}], ids=str)
async def test_writes_return_when_they_are_done(arm, client, settings):
    vars(arm.settings).update({"operation_time": 0.05} | settings)
    made = await client.put(IP, public_ip())
    assert made == arm.get(IP)
    assert (made["properties"]["provisioningState"], made["properties"]["ipAddress"]) == ("Succeeded", "203.0.113.1")
    assert (await client.patch(IP, {"tags": {"a": "b"}}))["tags"] == {"a": "b"}
    await client.delete(IP)
    assert arm.get(IP) is None
    await client.delete(IP)


async def test_a_finished_write_costs_no_read(arm, client):
    arm.settings.operation_time = None
    await client.put(IP, public_ip())
    assert [str(request) for request in arm.log] == ["PUT publicIPAddresses/ip"]
    assert arm.log[0].headers["User-Agent"] == "hostplane"


async def test_conditions(client):
    first = await client.put(IP, public_ip(), create=True)
    assert (await failure(client.put(IP, public_ip(), create=True))).stale
    await client.put(IP, first, etag=first["etag"])
    for call in (client.put(IP, first, etag=first["etag"]), client.delete(IP, etag=first["etag"])):
        error = await failure(call)
        assert (error.stale, error.invalid, error.transient) == (True, False, False)
        assert "PreconditionFailedEtagMismatch" in error.codes


async def test_only_arm_can_say_that_something_is_gone(arm, client):
    assert await client.find(IP) is None
    assert (await failure(client.get(dataclasses.replace(IP, group="other")))).code == "ResourceGroupNotFound"
    assert not (await failure(client.find(dataclasses.replace(IP, subscription="other")))).not_found
    assert not ArmError.from_body(404, "<html>", "GET /", "HTTP404").not_found
    await client.put(IP, public_ip())
    arm.fail("GET", "/operations/", status=404, code="NotFound")
    error = await failure(client.delete(IP))
    assert (error.not_found, error.transient) == (False, True)


async def test_lists_follow_every_page(arm, client):
    arm.settings.page_size = 2
    machines = estate.virtual_machines(arm, 5)
    for group in (GROUP, None):
        assert [vm["id"] for vm in await client.list(SUBSCRIPTION, group, types.VM)] == [m.id for m in machines]
    assert len(arm.log.reads) == 6
    arm.fail("GET", skip=1, times=math.inf)
    assert (await failure(client.list(SUBSCRIPTION, GROUP, types.VM))).transient


async def test_the_token_goes_to_no_other_host(arm, client):
    estate.virtual_machines(arm, 2)
    async with Simulator() as other:
        arm.settings.page_size, arm.settings.link_origin = 1, other.url
        assert (await failure(client.list(SUBSCRIPTION, GROUP, types.VM))).code == "ForeignLink"
        assert (await failure(client.put(IP, public_ip()))).code == "ForeignLink"
        assert not other.log


async def test_names_stay_text_in_urls(arm, client):
    name = "a?api-version=1#b %2e&c"
    assert await client.find(rid(types.PUBLIC_IP, name)) is None
    assert arm.log[0].path.endswith(f"/publicIPAddresses/{name}")
    assert arm.log[0].query == {"api-version": "2025-05-01"}


@pytest.mark.parametrize("status", [0, 408, 500, 503])
async def test_passing_failures_are_retried_a_few_times(arm, client, status):
    arm.fail("PUT", status=status, times=2)
    await client.put(IP, public_ip())
    arm.fail("PUT", status=status, times=math.inf)
    error = await failure(client.put(IP, public_ip()))
    assert (error.transient, error.invalid) == (True, False)


async def test_a_conditional_write_whose_answer_was_lost_is_stale(arm, client):
    arm.fail("PUT", when="after")
    assert (await failure(client.put(IP, public_ip(), create=True))).stale
    assert arm.get(IP)


async def test_a_refusal_is_not_retried(arm, client):
    error = await failure(client.put(IP, {"properties": {}}))
    assert (error.status, error.code, error.invalid, len(arm.log)) == (400, "LocationRequired", True, 1)
    assert str(error).startswith(f"PUT {IP}: LocationRequired: The location")


@pytest.mark.parametrize(
    ("outcome", "code", "transient"),
    [
        ("Failed", "InternalServerError", True),
        ("Failed", "QuotaExceeded", False),
        ("Canceled", "CanceledAndSupersededDueToAnotherOperation", True),
    ],
)
async def test_failed_operations(arm, client, outcome, code, transient):
    arm.fail(when="operation", outcome=outcome, code=code, times=2)
    for call in (client.put(IP, public_ip()), client.delete(IP)):
        error = await failure(call)
        assert isinstance(error, OperationFailed)
        assert (error.code, error.transient, error.invalid) == (code, transient, not transient)
        assert arm.get(IP)["properties"]["provisioningState"] == "Failed"


async def test_an_endless_operation_is_given_up(arm):
    arm.settings.operation_time = 3600
    async with await connect(arm, patience=dataclasses.replace(QUICK, operation=0.05)) as client:
        assert (await failure(client.put(IP, public_ip()))).code == "OperationTimedOut"
    assert "ipAddress" not in arm.get(IP)["properties"]


@pytest.mark.parametrize(("id", "status"), [(NSG, 429), (rid(types.DISK, "disk"), 409)])
async def test_a_busy_resource_is_waited_for(arm, client, id, status):
    arm.settings.operation_time = 0.3
    await asyncio.gather(client.put(id, resource()), client.put(id, resource()))
    assert {request.status for request in arm.log.refused} == {status}


async def test_retry_after_is_obeyed_in_polls_and_throttling(arm, client):
    arm.settings.poll_retry_after = 1
    arm.fail("GET", "networkSecurityGroups", status=429, code="TooManyRequests", retry_after=1)
    await asyncio.gather(client.put(IP, public_ip()), client.get(NSG))
    put, throttled = arm.log.writes[0], arm.log.reads[0]
    assert all(read.at >= max(put.at, throttled.at) + 0.9 for read in arm.log.reads[1:])


async def test_a_throttled_crowd_does_not_stampede(arm, client):
    arm.settings.throttle = Throttle(reads=(5, 25))
    await asyncio.gather(*(client.get(NSG) for _ in range(20)))
    assert len(arm.log.refused) <= 20


async def test_a_wait_beyond_our_patience_is_handed_to_the_caller(arm, client):
    arm.fail(status=429, code="TooManyRequests", retry_after=600)
    error = await failure(client.get(NSG))
    assert (error.throttled, error.retry_after) == (True, 600)


@pytest.mark.parametrize(("text", "seconds"), [("7", 7), ("Thu, 01 Jan 2015 00:00:00 GMT", 0), ("soon", None)])
def test_forms_of_retry_after(text, seconds):
    assert Answer("", 429, {"Retry-After": text}, None).retry_after == seconds


def test_the_proxy_comes_from_the_given_environment():
    route = Route({"HTTPS_PROXY": "http://proxy.invalid:3128", "NO_PROXY": ".inside.invalid"})
    assert route.proxy_for("https://arm.invalid") == "http://proxy.invalid:3128"
    assert route.proxy_for("https://arm.inside.invalid:8443") is None


async def test_200_writes_are_in_flight_at_once(arm, client):
    nics = [arm.get(machine.nic_id) for machine in estate.virtual_machines(arm, 200)]
    await client.put(LB, balancer())
    arm.log.clear()
    arm.settings.write_latency, arm.settings.operation_time = 3600, None
    for nic in nics:
        nic["properties"]["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"] = [link(POOL)]
    writes = asyncio.gather(*(client.put(rid(types.NIC, nic["name"]), nic) for nic in nics), return_exceptions=True)
    async with asyncio.timeout(60):
        while len(arm.log) < 200:
            await asyncio.sleep(0.01)
    assert not any(request.status for request in arm.log)
    writes.cancel()
    await asyncio.wait([writes])
    assert writes.exception()
