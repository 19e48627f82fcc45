"""A cluster on the simulator, as processes, from its first condition to its deletion."""

import math
import os
import signal

import pytest

from hostplane.api.cluster import HCP
from hostplane.api.platforms import External, Platform
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client
from hostplane.kube.objects import Key, condition, dig
from hostplane.kube.tasks import settle
from hostplane.management.home import MANAGEMENT, OPERATOR
from hostplane.operator import leftovers
from tests.arm import estate, login
from tests.arm.simulator import Simulator
from tests.cloud.stage import service, unregistered
from tests.platforms.support import azure, credentials, made, network
from tests.support.command import manifest
from tests.support.waiting import eventually


@pytest.fixture
async def arm(hostplane):
    with Simulator().in_thread() as simulator:
        network(simulator)
        async with hostplane.client() as management:
            await management.apply(credentials())
        yield simulator


async def serve(inside, name):
    await inside.create(service(name))

    async def address():
        return dig(await inside.get(kinds.SERVICE, name, "default"), "status", "loadBalancer", "ingress")

    return (await eventually(address))[0]["ip"]


async def says(hostplane, name, *words, type_="Ready"):
    async with hostplane.client() as management:

        async def told():
            message = condition(await management.get(HCP, name, "default"), type_).get("message", "")
            assert all(word in message for word in words), message
            return True

        await eventually(told)


async def test_a_cluster_that_never_served_goes_at_once(hostplane, arm):
    async with hostplane.client() as management:
        await management.apply(credentials(AZURE_CLIENT_SECRET=""))
    await hostplane.attempt("apply", "-f", "-", "--no-wait", stdin=manifest("unborn", platform={"azure": azure(arm)}))
    await says(hostplane, "unborn", "the Secret azure lacks AZURE_CLIENT_SECRET")
    assert await hostplane("delete", "unborn", "--yes") == "unborn is deleted\n"
    assert not arm.login.attempts


async def test_deletion_empties_the_cloud_first_and_says_what_blocks(hostplane, arm):
    [vm] = estate.virtual_machines(arm, 1)
    before = made(arm)
    async with (
        hostplane.cluster(platform={"azure": azure(arm)}) as name,
        hostplane.client(name) as inside,
        hostplane.client() as management,
    ):
        with pytest.raises(ApiError, match="would orphan"):
            await management.patch(HCP, Key("default", name), {"spec": {"platform": {"azure": {"resourceGroup": "x"}}}})

        programs = await hostplane.programs(name)
        arm.login.secrets[login.CLIENT_ID] = "rotated"
        arm.login.revoke_tokens()
        await management.apply(credentials(AZURE_CLIENT_SECRET="rotated"))
        await inside.create(unregistered(vm))
        await serve(inside, "web")
        await eventually(lambda: any(each.startswith("routes/") for each in made(arm)))
        assert await hostplane.programs(name) == programs

        arm.fail("DELETE", "publicIPAddresses", status=409, code="ScopeLocked", times=math.inf)
        routes_locked = arm.fail("PUT", "routeTables", status=403, code="AuthorizationFailed", times=math.inf)
        await hostplane("delete", name, "--yes", "--no-wait")
        await says(hostplane, name, "Service default/web", "ScopeLocked")
        with pytest.raises(ApiError, match="this cluster is being deleted"):
            await inside.create(service("late"))

        os.kill((await hostplane.supervision.states(MANAGEMENT))[OPERATOR].pid, signal.SIGKILL)
        arm.faults[:] = [routes_locked]
        await says(hostplane, name, "routes in", "AuthorizationFailed")
        arm.faults.clear()
        await hostplane("delete", name, "--yes")
    assert made(arm) == before


async def test_refused_credentials_are_named_and_force_lists_what_it_orphans(hostplane, arm):
    arm.login.secrets.clear()
    async with hostplane.cluster(platform={"azure": azure(arm)}) as name:
        await says(hostplane, name, "LoginFailed", type_="CloudControllerManagerReady")
        arm.login.secrets[login.CLIENT_ID] = login.CLIENT_SECRET
        async with hostplane.client(name) as inside:
            address = await serve(inside, "web")
        arm.fail("PUT|DELETE", status=409, code="ScopeLocked", times=math.inf)
        stuck = await hostplane.attempt("delete", name, "--yes", "--timeout=1s")
        assert stuck.status == 1
        assert "--force" in stuck.err
        out = await hostplane("delete", name, "--yes", "--force")
    assert f"{name} orphans the load balancer of Service default/web ({address})\n" in out
    assert [each["properties"]["ipAddress"] for each in arm.all("publicIPAddresses")] == [address]


async def test_services_too_large_for_one_answer_are_all_seen(bare_cluster, api):
    names = [f"large-{index}" for index in range(6)]
    await settle(api.create(service(name, notes={"padding": "x" * 200_000})) for name in names)
    async with Client(bare_cluster.config, max_bytes=2**20) as limited:
        found = leftovers.load_balancers(limited, Platform(external=External("aws", "image")))
        assert [each.key.name async for each in found if each.key.name in names] == names
    await settle(api.delete(kinds.SERVICE, name, "default") for name in names)
