import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostplane.api.machine_sets import DeploymentSpec
from hostplane.api.machines import NOT_READY_TIMEOUT
from hostplane.api.model import read
from hostplane.kube.objects import condition
from hostplane.machines import drain, health, nodes, progress
from hostplane.machines.health import Health, State
from tests.machines.support import deployment

EPOCH, LATER = "1970-01-01T00:00:00Z", "1970-01-01T00:01:40Z"
READY = {"type": "Ready", "status": "True"}

healths = st.builds(
    Health,
    name=st.text("abc", min_size=1),
    state=st.sampled_from(State),
    created=st.integers(0, 5),
    marked=st.booleans(),
    replace_at=st.sampled_from([0, 20, math.inf]),
)
sets = st.lists(healths, max_size=12, unique_by=lambda each: each.name)


@given(sets, st.integers(0, 12), st.sampled_from(["Random", "Newest", "Oldest"]))
def test_the_marked_go_first_and_then_the_worst(machines, size, policy):
    going = health.surplus(machines, size, policy)
    staying = [each for each in machines if each not in going]
    assert len(staying) == min(size, len(machines))
    assert health.surplus(machines[::-1], size, policy) == going
    for gone, kept in ((gone, kept) for gone in going for kept in staying):
        assert (not gone.marked, gone.state) <= (not kept.marked, kept.state)
        if (gone.marked, gone.state) == (kept.marked, kept.state) and policy != "Random":
            assert gone.created <= kept.created if policy == "Oldest" else gone.created >= kept.created


@given(sets)
def test_the_brake_spares_all_but_the_lost(machines):
    replaced, spared = health.broken(machines, now=10)
    existing = [each for each in replaced if each.state != State.LOST]
    assert len(existing) <= max(1, 0.4 * len(machines))
    assert all(each.state < State.READY and each.replace_at <= 10 for each in existing + spared)
    assert {each for each in machines if each.state == State.LOST} <= set(replaced)


def machine(status, reason, **annotations):
    ready = {"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": LATER}
    metadata = {"name": "one", "creationTimestamp": EPOCH, "annotations": annotations}
    return {"metadata": metadata, "status": {"conditions": [ready]}}


@pytest.mark.parametrize(
    ("subject", "watched_since", "replace_at"),
    [
        (machine("Unknown", "Creating"), 0, math.inf),
        (machine("False", "Joining"), 0, 1300),
        (machine("False", "NodeNotReady"), 0, 700),
        (machine("False", "NodeNotReady"), 5000, 5600),
        (machine("False", "NodeGone", **{NOT_READY_TIMEOUT: "0"}), 0, math.inf),
        (machine("False", "NodeGone", **{NOT_READY_TIMEOUT: "soon"}), 0, 700),
    ],
)
def test_when_a_machine_is_due_for_replacement(subject, watched_since, replace_at):
    assert health.assess(subject, None, 0, 200, watched_since).replace_at == replace_at


def test_available_takes_min_ready_seconds_and_a_node_that_is_ready_now():
    subject, node = machine("True", "Ready"), {"status": {"conditions": [READY]}}
    assert health.assess(subject, node, 30, 129, 0).state == State.READY
    assert health.assess(subject, node, 30, 131, 0).state == State.AVAILABLE
    assert health.assess(subject, {}, 30, 131, 0).state < State.READY


def test_a_node_without_its_route_or_its_cloud_is_not_usable():
    no_route = {"type": "NetworkUnavailable", "status": "True", "message": "no route yet"}
    assert nodes.trouble({"status": {"conditions": [READY, no_route]}}) == "no route yet"
    taints = [{"key": "node.cloudprovider.kubernetes.io/uninitialized"}]
    assert "not initialised" in nodes.trouble({"spec": {"taints": taints}, "status": {"conditions": [READY]}})


def test_the_deadline_counts_from_the_last_progress():
    subject = deployment("pool", 2)
    subject["metadata"]["generation"] = 1
    spec = read(subject["spec"], DeploymentSpec, "spec")

    def at(now, available):
        counts = {"replicas": 2, "updatedReplicas": 2, "terminatingReplicas": 0}
        counts |= {"readyReplicas": available, "availableReplicas": available}
        subject["status"], deadline = progress.next_status(subject, spec, counts, "", now)
        return condition(subject, "Progressing")["reason"], deadline

    assert at(0, 0) == ("MachineSetUpdated", 600)
    assert at(500, 1) == ("MachineSetUpdated", 1100)
    assert at(1100, 1) == ("ProgressDeadlineExceeded", 1100)
    assert at(1200, 2) == ("NewMachineSetAvailable", math.inf)
    assert at(9000, 1) == ("MachineSetUpdated", 9600)


def pod(phase="Running", tolerations=(), created=EPOCH, **metadata):
    spec = {"tolerations": list(tolerations)}
    return {"metadata": {"creationTimestamp": created, **metadata}, "spec": spec, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("subject", "leaves"),
    [
        (pod(), True),
        (pod(deletionTimestamp=LATER), True),
        (pod(tolerations=[{"operator": "Exists"}]), True),
        (pod(created=LATER, tolerations=[{"operator": "Exists", "effect": "NoExecute"}]), True),
        (pod(created=LATER, tolerations=[{"operator": "Exists"}]), False),
        (pod(deletionTimestamp=EPOCH), False),
        (pod("Succeeded"), False),
        (pod(ownerReferences=[{"kind": "DaemonSet", "controller": True}]), False),
        (pod(annotations={"kubernetes.io/config.mirror": "x"}), False),
    ],
)
def test_which_pods_a_drain_waits_for(subject, leaves):
    assert drain.must_leave(subject, began=EPOCH, now=120) == leaves
