"""All in one file, so that they share one control plane."""

import asyncio
import dataclasses
import ssl
from base64 import b64encode
from unittest import mock

import pytest

from hostplane import tls
from hostplane.api.machines import (
    DELETE_FIRST,
    DRAIN_TIMEOUT,
    JOIN_TIMEOUT,
    MACHINE,
    MACHINE_DEPLOYMENT,
    MACHINE_SET,
    NOT_READY_TIMEOUT,
    SKIP_DRAIN,
)
from hostplane.components import machine_controller
from hostplane.errors import HostplaneError
from hostplane.kube import config, kinds, waiting
from hostplane.kube.client import ApiError, Client, ConflictError
from hostplane.kube.objects import Key, annotations, condition, dig, is_deleting, is_true, labels
from hostplane.kube.tasks import alongside
from hostplane.machines import lifecycle, main
from hostplane.machines.provider import TerminalError
from hostplane.machines.world import World, follow
from tests.machines import support
from tests.machines.requests import serving_request
from tests.machines.support import deployment, machine, machine_spec, names
from tests.support.waiting import eventually

NEVER_JOINS = machine_spec({"joins": False})
LARGE = machine_spec({"size": "large"})


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with support.running(tmp_path_factory.mktemp("files")) as rig:
        yield rig


@pytest.fixture
async def rig(shared):
    yield shared
    await shared.clear()


async def guarded_pod(rig, name, node):
    """A running pod that a budget forbids to evict."""
    spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [{"name": "c", "image": "none"}]}
    await rig.api.create(kinds.POD.new(name, "default", metadata={"labels": {"app": name}}, spec=spec))
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    await rig.api.patch(kinds.POD, Key("default", name), {"status": running}, "status")
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}}
    await rig.api.create(kinds.DISRUPTION_BUDGET.new(f"keep-{name}", "default", spec=budget))


async def started(rig, replicas, **options):
    await rig.apply(deployment("pool", replicas, **options))
    await rig.progressing("pool")
    return sorted(names(await rig.machines()))


async def test_a_deployment_applied_at_once_gives_labelled_nodes(rig):
    node_labels = {"node-role.kubernetes.io/worker": "", "example.com/tier": "web"}
    taint = {"key": "dedicated", "effect": "NoSchedule"}
    template = machine_spec(metadata={"labels": node_labels, "annotations": {"note": "hi"}}, taints=[taint])
    first, _ = await started(rig, 2, template=template)

    stored = await rig.progressing("pool")
    assert stored["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
    assert stored["spec"]["template"]["spec"]["versions"] == {"kubelet": rig.cluster.record.version}
    assert dig(stored, "spec", "template", "spec", "providerSpec", "value", "cloudProviderSpec") == {"size": "small"}
    assert (await rig.api.get(MACHINE_DEPLOYMENT, "pool", "default", "scale"))["status"]["replicas"] == 2
    made, node = await rig.machine(first, "Ready"), await rig.api.get(kinds.NODE, first)
    assert made["status"]["nodeRef"]["uid"] == node["metadata"]["uid"]
    assert labels(node) == node_labels | {"machine-controller/owned-by": made["metadata"]["uid"]}
    assert {"note": "hi", "cluster.k8s.io/machine": f"default/{first}"}.items() <= annotations(node).items()
    join = rig.provider.joins[first]
    own_labels = f"example.com/tier=web,machine-controller/owned-by={made['metadata']['uid']}"
    assert join.flags() == [f"--hostname-override={first}", f"--node-labels={own_labels}"]
    assert join.configuration("id")["registerWithTaints"] == [taint]
    assert await rig.tokens() == []

    again = await rig.apply(deployment("pool", 2, template=template))
    assert again["metadata"]["generation"] == stored["metadata"]["generation"]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (deployment("bad", template=machine_spec({"size": "huge"})), "there is no size huge"),
        (deployment("bad", template=machine_spec(versions={"kubelet": "1.99.0"})), "newer than the control plane"),
        (deployment("bad", selector={"matchLabels": {"other": "x"}}), "does not match"),
        (deployment("bad", -1), "spec.replicas"),
        (deployment("bad", strategy={"rollingUpdate": {"maxSurge": 0}}), "cannot both be 0"),
        (deployment("bad", strategy={"type": "Recreate"}), "spec.strategy.type"),
        (deployment("bad", template={"providerSpec": {"value": {"cloudProvider": "azure"}}}), "platform is local"),
        (deployment("bad", template={"providerSpec": {"value": {"cloudProvider": "local", "x": 1}}}), "unknown field"),
        (machine("kubernetes"), "cannot name a Node"),
        (machine("bad", providerID="test://other"), "providerID: leave it out"),
        (MACHINE.new("bad", "default"), "providerSpec"),
    ],
)
async def test_admission_names_the_cause(shared, manifest, cause):
    with pytest.raises(ApiError, match=cause):
        await shared.apply(manifest)


async def test_a_machine_cannot_change_and_its_metadata_can_even_without_the_webhook(rig):
    await rig.apply(machine("one"))
    await rig.machine("one", "Ready")
    await rig.apply(machine("one"))
    with pytest.raises(ApiError, match=r"spec\.versions: a Machine cannot change"):
        await rig.api.patch(MACHINE, Key("default", "one"), {"spec": {"versions": {"kubelet": "1.33.0"}}})
    await rig.stop()
    try:
        await rig.annotate(MACHINE, "one", "note")
    finally:
        rig.start()
        await rig.until_ready()


async def test_a_token_signs_in_until_the_node_has_joined(rig):
    await rig.apply(machine("one", provider_spec={"joins": False}))
    waiting = await rig.machine("one", "Joining")
    access = config.parse(rig.provider.joins["one"].bootstrap_kubeconfig().encode(), "bootstrap")
    async with Client(access) as kubelet:
        await eventually(lambda: kubelet.send("GET", kinds.CSR.path()))
        with pytest.raises(ApiError, match="forbidden"):
            await kubelet.list_all(kinds.SECRET, "kube-system")
    await rig.provider.register("one", waiting["spec"]["providerID"])
    await rig.machine("one", "Ready")
    assert await rig.tokens() == []


async def test_serving_certificates_are_for_a_machines_own_addresses(rig):
    await rig.apply(machine("one"))
    [address] = (await rig.machine("one", "Ready"))["status"]["addresses"]
    access = rig.cluster.access(rig.api.config.server, "system:node:one", ["system:nodes"])
    async with Client(access) as kubelet:
        for name, hosts in {"foreign": ["one", "10.96.0.1"], "own": ["one", address["address"]]}.items():
            spec = {
                "request": b64encode(serving_request("one", hosts)).decode(),
                "signerName": "kubernetes.io/kubelet-serving",
                "usages": ["digital signature", "server auth"],
            }
            await kubelet.create(kinds.CSR.new(name, spec=spec))

    async def settled():
        events = await rig.api.list_all(kinds.EVENT, "default", fields="reason=CertificateNotApproved")
        assert ["names 10.96.0.1" in each["message"] for each in events] == [True]
        return dig(await rig.api.get(kinds.CSR, "own"), "status", "certificate")

    await eventually(settled)
    assert not is_true(await rig.api.get(kinds.CSR, "foreign"), "Approved")


async def test_a_rollout_waits_for_a_budget_within_its_surge_and_says_which_pod_blocks(rig):
    old = await started(rig, 3)
    for index, node in enumerate(old):
        await guarded_pod(rig, f"web-{index}", node)
    await rig.apply(deployment("pool", 3, template=LARGE))
    await rig.progressing("pool", "MachineSetUpdated", "is held by the PodDisruptionBudget keep-web-")
    [draining] = names(filter(is_deleting, await rig.machines()))
    assert (await rig.api.get(kinds.NODE, draining))["spec"]["unschedulable"]
    assert len(await rig.api.list_all(kinds.POD, "default")) == 3

    await rig.api.send("DELETE", kinds.DISRUPTION_BUDGET.path(namespace="default"))
    await rig.progressing("pool")
    assert not names(await rig.machines()) & set(old)
    assert await rig.api.list_all(kinds.POD, "default") == []
    assert rig.provider.most == 4


async def test_going_back_reuses_a_set_and_history_is_trimmed(rig):
    await started(rig, 1)
    [first] = names(await rig.api.list_all(MACHINE_SET))
    await started(rig, 1, template=LARGE)
    [back] = await started(rig, 1)
    assert back.startswith(first)
    revision = annotations(await rig.api.get(MACHINE_SET, first, "default"))
    assert revision == {"machinedeployment.clusters.k8s.io/revision": "3"}
    await started(rig, 1, annotations={"restarted": "now"})

    async def trimmed():
        left = names(await rig.api.list_all(MACHINE_SET))
        return len(left) == 2 and first in left

    await eventually(trimmed)


async def test_a_bad_template_passes_the_deadline_and_takes_no_worker_away(rig):
    old = await started(rig, 2)
    await rig.apply(deployment("pool", 2, template=NEVER_JOINS, progressDeadlineSeconds=1))
    stuck = await rig.progressing("pool", "ProgressDeadlineExceeded", "its Node has not joined")
    assert is_true(stuck, "Available")
    assert names(each for each in await rig.machines() if not is_deleting(each)) > set(old)


async def test_a_paused_deployment_scales_and_does_not_roll(rig):
    [first] = await started(rig, 1)
    await rig.apply(deployment("pool", 2, template=LARGE, paused=True))
    await rig.progressing("pool", "Paused", "2 of 2 Machines are available, 0 up to date")
    assert first in names(await rig.machines())
    assert first not in await started(rig, 2, template=LARGE, paused=False)


async def test_scaling_down_takes_the_marked_and_then_the_broken(rig):
    healthy, broken, marked = await started(rig, 3)
    await rig.annotate(MACHINE, marked, DELETE_FIRST)
    await rig.set_ready(broken, "False")
    await rig.machine(broken, "NodeNotReady")
    await rig.scale("pool", 2)

    async def marked_has_gone():
        return names(await rig.machines()) == {healthy, broken}

    await eventually(marked_has_gone)
    await rig.scale("pool", 1)
    await rig.progressing("pool")
    assert names(await rig.machines()) == {healthy}


async def test_machines_that_stay_not_ready_are_replaced_unless_many_are(rig):
    first, second, third = await started(rig, 3)
    for name in (first, second):
        await rig.set_ready(name, "Unknown")
        await rig.machine(name, "NodeNotReady")
    await rig.annotate(MACHINE, first, NOT_READY_TIMEOUT, "1ms")
    await rig.progressing("pool", "MachineSetUpdated", "not replaced while so many are unwell")
    await rig.set_ready(second, "True")
    await rig.progressing("pool")
    assert names(await rig.machines()) & {first, second, third} == {second, third}


async def test_a_machine_that_never_joins_is_replaced(rig):
    before = len(rig.provider.made)
    await rig.apply(deployment("pool", template=NEVER_JOINS, annotations={JOIN_TIMEOUT: "1s"}))
    await eventually(lambda: len(rig.provider.made) >= before + 2)


async def test_a_lost_instance_is_not_made_again_and_its_machine_is_replaced(rig):
    await rig.apply(machine("alone"))
    await rig.machine("alone", "Ready")
    [_, member] = await started(rig, 1)
    for uid in list(rig.provider.instances):
        del rig.provider.instances[uid]
        rig.context.wake(uid)
    assert (await rig.machine("alone", "InstanceLost"))["status"]["errorReason"] == "InstanceLost"

    async def replaced():
        return member not in names(await rig.machines())

    await eventually(replaced)
    await rig.progressing("pool")


@pytest.mark.parametrize("way", ["machine", "deployment", "timeout", "nowhere"])
async def test_a_drain_that_a_budget_blocks_can_be_ended(rig, way):
    await rig.apply(machine("other"))
    [_, name] = await started(rig, 1)
    await guarded_pod(rig, "web", name)
    await rig.scale("pool", 0)
    await rig.machine(name, "Draining")
    match way:
        case "machine":
            await rig.annotate(MACHINE, name, SKIP_DRAIN)
        case "deployment":
            await rig.annotate(MACHINE_DEPLOYMENT, "pool", SKIP_DRAIN)
        case "timeout":
            await rig.annotate(MACHINE, name, DRAIN_TIMEOUT, "1ms")
        case "nowhere":
            await rig.api.delete(MACHINE, "other", "default")
    await rig.progressing("pool")
    assert await rig.api.list_all(kinds.POD, "default") == []


async def test_failures_are_shown_and_retried_with_one_token(rig):
    rig.provider.failure = HostplaneError("the cloud is busy")
    await rig.apply(machine("one"))
    failing = await rig.machine("one", "CreateError")
    assert condition(failing, "Ready")["message"] == "the cloud is busy"
    assert "errorReason" not in failing["status"]
    token = rig.provider.joins["one"].token

    rig.provider.failure = TerminalError("no quota")
    await eventually(lambda: error_message(rig, "no quota"))
    rig.provider.failure = None
    rig.context.wake(failing["metadata"]["uid"])
    assert "errorReason" not in (await rig.machine("one", "Ready"))["status"]
    assert rig.provider.joins["one"].token == token

    rig.provider.failure = HostplaneError("the disk is locked")
    await rig.api.delete(MACHINE, "one", "default")
    assert condition(await rig.machine("one", "DeleteError"), "Ready")["message"] == "the disk is locked"


async def error_message(rig, message):
    return dig(await rig.api.get(MACHINE, "one", "default"), "status", "errorMessage") == message


async def test_a_set_whose_machines_are_refused_says_why(rig):
    spec = deployment("pool", 50, template=machine_spec({"size": "huge"}))["spec"]
    await rig.apply(MACHINE_SET.new("pool", "default", spec=spec))
    refused = await waiting.until(rig.api, MACHINE_SET, "pool", "default", holds=lambda each: "status" in each)
    assert refused["status"]["errorReason"] == "CreateError"
    assert "there is no size huge" in refused["status"]["errorMessage"]


async def test_a_report_starts_no_pass_that_would_defeat_the_backoff(rig):
    await rig.apply(deployment("pool", 0))
    before = await rig.progressing("pool")
    world, queue = World(rig.api), mock.Mock()
    world.remember(before)
    follow(world.deployments, queue)
    reported = await world.set_status(before, before["status"] | {"replicas": 7})
    queue.add.assert_not_called()
    await world.patch(reported, {"spec": {"paused": True}})
    queue.add.assert_called_once_with(Key("default", "pool"))


async def test_a_nodes_failure_is_reported_while_the_provider_is_silent(rig):
    await rig.apply(machine("one"))
    await rig.machine("one", "Ready")
    with mock.patch.object(rig.provider, "find", side_effect=HostplaneError("the cloud is down")):
        await rig.set_ready("one", "Unknown")
        await rig.machine("one", "NodeNotReady")
        await rig.api.delete(kinds.NODE, "one")
        assert "nodeRef" not in (await rig.machine("one", "NodeGone"))["status"]


async def test_a_machine_never_takes_anothers_node(rig):
    await rig.provider.register("by-hand", "")
    await rig.apply(machine("by-hand"))
    await rig.apply(machine("twin"))
    await rig.machine("twin", "Ready")
    await rig.apply(machine("twin", "kube-system"))
    assert "already is a Node" in (await rig.machine("by-hand", "CreateError"))["status"]["errorMessage"]
    assert "default/twin" in (await rig.machine("twin", "CreateError", "kube-system"))["status"]["errorMessage"]
    await rig.api.delete(MACHINE, "twin", "kube-system")
    await rig.api.delete(MACHINE, "by-hand", "default")
    assert names(await rig.api.list_all(kinds.NODE)) == {"by-hand", "twin"}
    await rig.api.delete(kinds.NODE, "by-hand")


async def test_a_copy_of_an_exported_machine_leaves_the_originals_node_alone(rig):
    await rig.apply(machine("one"))
    original = await rig.machine("one", "Ready")
    spec = {field: value for field, value in original["spec"].items() if field != "providerID"}
    await rig.apply(
        MACHINE.new("copy", "default", metadata={"finalizers": original["metadata"]["finalizers"]}, spec=spec)
    )
    assert "default/one" in (await rig.machine("copy", "CreateError"))["status"]["errorMessage"]
    await rig.api.delete(MACHINE, "copy", "default")
    await waiting.until_gone(rig.api, MACHINE, "copy", "default")
    assert "unschedulable" not in (await rig.api.get(kinds.NODE, "one"))["spec"]


async def test_a_slow_creation_is_announced(rig):
    rig.provider.gate.clear()
    with mock.patch.object(lifecycle, "_ANNOUNCE_AFTER", 0.01):
        await rig.apply(machine("one"))
        await rig.machine("one", "Creating")
    rig.provider.gate.set()
    await rig.machine("one", "Ready")


async def test_creating_never_overwrites(rig):
    await rig.apply(deployment("pool", 0))
    with pytest.raises(ConflictError):
        await World(rig.api).create(deployment("pool", 1))


async def test_an_ownerless_set_is_adopted_with_its_machines(rig):
    before = await started(rig, 1)
    [owned] = await rig.api.list_all(MACHINE_SET)
    await rig.stop()
    await rig.api.patch(MACHINE_SET, Key.of(owned), {"metadata": {"ownerReferences": None}})
    await rig.api.patch(MACHINE_DEPLOYMENT, Key("default", "pool"), {"metadata": {"finalizers": None}})
    await rig.api.delete(MACHINE_DEPLOYMENT, "pool", "default")
    rig.start()
    await rig.until_ready()
    assert await started(rig, 1) == before


async def test_a_hundred_machines_are_made_at_once_and_only_once_across_a_restart(rig):
    rig.provider.gate.clear()
    await rig.apply(deployment("pool", 100))
    await eventually(lambda: rig.provider.creating == 100)
    await rig.stop()
    rig.provider.gate.set()
    rig.start()
    await rig.progressing("pool")
    assert rig.provider.most == 100
    assert max(rig.provider.finds[uid] for uid in rig.provider.instances) <= 3


async def test_a_renewed_certificate_is_served_without_a_restart(rig):
    before = (rig.folder / "serving.pem").read_text()
    rig.cluster.keys.leaves.clear()
    rig.write_files()
    address = rig.cluster.site.address(machine_controller.NAME)
    _, connection = await asyncio.open_connection(*address, ssl=tls.client_context(rig.cluster.ca))
    served = connection.get_extra_info("ssl_object").getpeercert(binary_form=True)
    connection.close()
    assert ssl.DER_cert_to_PEM_cert(served) in (rig.folder / "serving.pem").read_text() != before


async def test_of_two_replicas_both_are_ready_and_one_acts(rig, tmp_path):
    site = dataclasses.replace(rig.cluster.site, replicated=True)
    other_port = dataclasses.replace(site, ports=site.ports | {machine_controller.NAME: site.ports["spare"]})
    first, second = (dataclasses.replace(rig.cluster, site=each) for each in (site, other_port))
    await rig.stop()
    rig.write_files(first)
    rig.write_files(second, tmp_path)
    rig.start()
    async with alongside(main.main(tmp_path)):
        await rig.until_ready()
        await rig.until_ready(second)
        assert len(await started(rig, 3)) == rig.provider.most == 3
        assert dig(await rig.api.get(kinds.LEASE, "machine-controller", "kube-system"), "spec", "holderIdentity")
    await rig.stop()
    rig.write_files()
    rig.start()
