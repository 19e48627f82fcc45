"""A cluster under edits, crashes and deletion."""

import asyncio
import os
import signal
import subprocess

import pytest

from hostplane.api.cluster import HCP
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import Key, condition, dig, is_true
from hostplane.management.home import MANAGEMENT, OPERATOR
from tests.support.command import manifest
from tests.support.observing import pids, processes_under, restarted, writes
from tests.support.waiting import eventually

OURS = ("hostedcontrolplanes", "secrets", "customresourcedefinitions")
INSIDE = ("clusterrolebindings", "clusterroles", "roles", "rolebindings", "endpointslices")


@pytest.fixture(scope="module")
async def name(hostplane):
    async with hostplane.cluster() as name, hostplane.client(name) as kube:
        await kube.create(kinds.SECRET.new("kept", "default", stringData={"key": "value"}))
        yield name


@pytest.fixture(scope="module")
async def management(hostplane):
    async with hostplane.client() as client:
        yield client


async def has_its_data(hostplane, name):
    async with hostplane.client(name) as kube:
        return (await kube.get(kinds.SECRET, "kept", "default"))["data"] == {"key": "dmFsdWU="}


def flags(component, **extra):
    return {component: {"extraArgs": {name.replace("_", "-"): value for name, value in extra.items()}}}


async def test_one_edit_restarts_only_its_component(hostplane, name):
    before = await hostplane.programs(name)
    assert "configured" in await hostplane.apply(name, components=flags("kube-scheduler", v=1))
    assert restarted(before, await hostplane.programs(name)) == {"kube-scheduler"}


async def test_a_settled_cluster_causes_no_write_even_after_the_operator_and_supervisor_die(
    hostplane, name, management
):
    async with hostplane.client(name) as kube:
        before = await hostplane.programs(name), await writes(management, *OURS), await writes(kube, *INSIDE)
        await hostplane.kill_operator()
        [supervisor] = (each for each in processes_under(hostplane.home) if each.cwd() == str(hostplane.home))
        supervisor.kill()
        await eventually(lambda: not processes_under(hostplane.home).count(supervisor))
        await eventually(lambda: hostplane.programs(name))  # the operator has started another
        await asyncio.sleep(2)
        passes = await hostplane.passes()
        await asyncio.sleep(1)
        assert await hostplane.passes() - passes < 5, "the operator is going round in circles"
        assert pids(await hostplane.programs(name)) == pids(before[0])
        assert (await writes(management, *OURS), await writes(kube, *INSIDE)) == before[1:]


async def test_a_crashed_program_is_restarted(hostplane, name):
    before = await hostplane.programs(name)
    os.kill(before["etcd"].pid, signal.SIGKILL)

    async def is_back():
        after = await hostplane.programs(name)
        return restarted(before, after) == {"etcd"} and after["etcd"].ready

    await eventually(is_back)
    await eventually(lambda: has_its_data(hostplane, name))


@pytest.mark.parametrize(
    ("component", "flag", "words"),
    [
        ("kube-apiserver", {"event_ttl": "soon"}, 'invalid argument "soon"'),
        ("etcd", {"nonsense": 1}, "nonsense"),
        ("kube-controller-manager", {"node_cidr_mask_size": 8}, "mask size"),
    ],
)
async def test_an_edit_that_breaks_a_component_is_reported_and_can_be_mended(hostplane, name, component, flag, words):
    result = await hostplane.attempt("apply", "-f", "-", stdin=manifest(name, components=flags(component, **flag)))
    assert result.status == 1
    assert f"{component} exited with status" in result.err
    assert words in condition(await hostplane.resource(name), "Ready")["message"]
    await hostplane.apply(name, components=flags(component))
    await eventually(lambda: has_its_data(hostplane, name))


async def test_a_spec_that_only_the_operator_can_refuse_leaves_the_cluster_running(hostplane, name, management):
    before = await hostplane.programs(name)
    await management.patch(HCP, Key("default", name), {"spec": {"featureGates": {"NoSuchGate": True}}})
    refused = await waiting.until(
        management, HCP, name, "default", holds=lambda each: condition(each, "Ready")["reason"] == "InvalidSpec"
    )
    assert "has no gate NoSuchGate" in condition(refused, "Ready")["message"]
    await hostplane.apply(name)
    assert pids(await hostplane.programs(name)) == pids(before)


async def test_a_paused_cluster_is_left_alone(hostplane, name):
    before = await hostplane.programs(name)
    await hostplane.apply(name, paused=True, components=flags("kube-scheduler", v=3))
    await hostplane.apply(name)
    assert pids(await hostplane.programs(name)) == pids(before)


async def test_its_secrets_are_put_back_with_the_same_keys(hostplane, name, management):
    namespace = (await hostplane.resource(name))["status"]["namespace"]
    for key in (Key(namespace, "cluster"), Key("default", f"{name}-kubeconfig")):
        before = await management.get(kinds.SECRET, key.name, key.namespace)
        await management.delete(kinds.SECRET, key.name, key.namespace)
        after = await waiting.until(management, kinds.SECRET, key.name, key.namespace)
        assert after["data"] == before["data"]


async def test_stuck_clusters_delay_no_other_and_deletion_leaves_nothing(hostplane, name, management):
    """`name` hangs, `stuck` never starts, `held` cannot finish going, and a-1's name begins with a's."""
    hung = (await hostplane.programs(name))["kube-apiserver"].pid
    os.kill(hung, signal.SIGSTOP)
    try:
        await hostplane.apply("stuck", "--no-wait", components=flags("etcd", nonsense=1))
        await management.create(
            HCP.new("held", "default", metadata={"finalizers": ["test.invalid/hold"]}, spec={"paused": True})
        )
        await hostplane("delete", "held", "--yes", "--no-wait")
        await management.create(kinds.SECRET.new("a-kubeconfig", "default", stringData={"mine": "yes"}))
        await asyncio.gather(hostplane("create", "a"), hostplane("create", "a-1"))
    finally:
        os.kill(hung, signal.SIGCONT)
    status, neighbour = (await hostplane.resource("a"))["status"], await hostplane.programs("a-1")
    folder = hostplane.home / "clusters" / await hostplane.group("a")
    assert (await hostplane.attempt("delete", "a")).status == 2  # no terminal, and no --yes
    assert (await hostplane.attempt("create", "a")).status == 1
    await hostplane("delete", "a", "stuck", "--yes")

    assert (processes_under(folder), folder.exists()) == ([], False)
    assert await management.find(HCP, "a", "default") is None
    assert await management.find(kinds.SECRET, status["kubeconfig"]["name"], "default") is None
    assert await management.list_all(kinds.SECRET, status["namespace"]) == []
    assert dig(await management.get(kinds.SECRET, "a-kubeconfig", "default"), "data") == {"mine": "eWVz"}
    assert pids(await hostplane.programs("a-1")) == pids(neighbour)
    assert "kube-system" in await hostplane("kubectl", "a-1", "--", "get", "namespaces")
    await hostplane("delete", "a-1", "--yes")
    await management.patch(HCP, Key("default", "held"), {"metadata": {"finalizers": None}})
    await waiting.until_gone(management, kinds.NAMESPACE, status["namespace"])


async def test_killing_the_command_and_the_operator_midway_loses_nothing(hostplane, management):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(hostplane.argv("create", "orphan", "-n", "team"), env=hostplane.env, **quiet) as command:
        await waiting.until(management, HCP, "orphan", "team", holds=lambda each: dig(each, "status", "namespace"))
        command.kill()
    await hostplane.kill_operator()
    ready = await waiting.until(management, HCP, "orphan", "team", holds=lambda each: is_true(each, "Ready"))
    states = await hostplane.supervision.states(ready["status"]["namespace"].removeprefix("hostplane-"))
    assert {state.starts for state in states.values()} == {1}
    await management.delete(kinds.NAMESPACE, "team")
    await waiting.until_gone(management, HCP, "orphan", "team")
    assert (await hostplane.supervision.states(MANAGEMENT))[OPERATOR].ready
