"""What the pod runtime works out without a cluster."""

import re

import pytest

from hostplane.api import flags, versions
from hostplane.api.cluster import spec_of
from hostplane.errors import InputError
from hostplane.runtimes.pods import exposure, gateway, health, isolation, names
from hostplane.runtimes.pods.settings import Settings
from tests.pods import gateway_api


def flagged(component, flag):
    return spec_of({"spec": {"components": {component: {"extraArgs": {flag: "x"}}}}})


@pytest.mark.parametrize("minor", versions.PATCHES)
def test_no_flag_that_names_a_file_gets_past_the_allow_list(minor):
    naming = re.compile(r"(file|filepath|path|dir|config|certificate|authority|cert-key|endpoint)$")
    every = [(name, flag) for name, known in flags.known(minor)["flags"].items() for flag in known]
    risky = [(name, flag) for name, flag in every if naming.search(flag) and not flag.endswith("hostpath")]
    assert risky
    for component, flag in set(risky) - {("kube-apiserver", "runtime-config")}:
        with pytest.raises(InputError, match=f"--allow-flag {component}/{flag}"):
            Settings().check(flagged(component, flag))
        Settings(allowed_flags=(f"{component}/{flag}",)).check(flagged(component, flag))


@pytest.mark.parametrize("flag", ["runtime-config", "max-requests-inflight", "event-ttl"])
def test_ordinary_flags_need_no_leave(flag):
    Settings().check(flagged("kube-apiserver", flag))


@pytest.mark.parametrize(
    ("spec", "allowed"),
    [
        ({"imageRegistry": "mirror.invalid"}, True),
        ({"imageRegistry": "mirror.invalid.other"}, False),
        ({"components": {"etcd": {"image": "mirror.invalid/etcd:1"}}}, True),
        ({"components": {"etcd": {"image": "other.invalid/mirror.invalid/etcd:1"}}}, False),
        ({"platform": {"local": {}}}, False),
    ],
)
def test_images_and_platforms(spec, allowed):
    settings = Settings(allowed_images=("mirror.invalid/*",))
    if allowed:
        settings.check(spec_of({"spec": spec}))
    else:
        with pytest.raises(InputError):
            settings.check(spec_of({"spec": spec}))


def node(name, day, ready="True", **addresses):
    status = {
        "conditions": [{"type": "Ready", "status": ready}],
        "addresses": [{"type": type_, "address": address} for type_, address in addresses.items()],
    }
    metadata = {"name": name, "resourceVersion": "1", "creationTimestamp": f"2027-01-0{day}T00:00:00Z"}
    return exposure.slim_node({"metadata": metadata, "status": status})


def test_a_node_port_is_published_at_the_oldest_ready_node():
    down, young = node("a", 1, "Unknown", InternalIP="10.0.0.1"), node("b", 3, InternalIP="10.0.0.2")
    old = node("c", 2, InternalIP="10.0.0.3", ExternalIP="192.0.2.3")
    assert exposure.node_address([down, young, old, node("d", 1)]) == "192.0.2.3"
    assert exposure.node_address([down]) == "10.0.0.1"
    assert exposure.node_address([]) is None


def test_a_pod_skips_its_back_off_only_for_a_crash_from_before_its_dependency_was_ready():
    def crashed(at):
        states = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"finishedAt": at}}}
        return {"metadata": {}, "status": {"containerStatuses": [states]}}

    etcd = {"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "10:05"}]}}
    assert health.is_stranded(crashed("10:04"), [etcd])
    assert not health.is_stranded(crashed("10:06"), [etcd])
    assert not health.is_stranded(crashed("10:04"), [])


def health_with(status, claim_phase):
    marked = {"name": "etcd", "generation": 1, "labels": {names.FINGERPRINT: "now"}}
    controller = {"metadata": marked, "spec": {"replicas": 1, "template": {"metadata": marked}}}
    claim = {"metadata": {"name": "data-etcd-0"}, "status": {"phase": claim_phase}}
    return health.health_of("etcd", controller, [health.slim_pod({"metadata": marked, "status": status})], [claim])


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("1 node(s) didn't match Pod's node affinity/selector", "Unschedulable"),
        ("1 Insufficient cpu", "Unschedulable"),
        ("pod has unbound immediate PersistentVolumeClaims", "VolumeUnbound"),
        ("1 node(s) didn't find available persistent volumes to bind", "VolumeUnbound"),
    ],
)
def test_a_claim_that_waits_for_its_pod_does_not_hide_why_the_pod_has_no_node(words, reason):
    refused = {"type": "PodScheduled", "status": "False", "message": f"0/1 nodes are available: {words}."}
    assert health_with({"conditions": [refused]}, "Pending").reason == reason


def test_a_missing_image_of_an_init_container_is_named():
    def waiting(name, reason):
        return [{"name": name, "image": f"{name}:1", "ready": False, "state": {"waiting": {"reason": reason}}}]

    status = {
        "containerStatuses": waiting("etcd", "PodInitializing"),
        "initContainerStatuses": waiting("seed", "ErrImagePull"),
    }
    found = health_with(status, "Bound")
    assert (found.reason, "seed:1" in found.message) == ("ImageMissing", True)


def test_blocking_a_whole_family_leaves_only_the_reachable_ranges():
    settings = Settings(blocked_cidrs=("0.0.0.0/0",), reachable_cidrs=("10.20.0.0/16",))
    peers = isolation.policies(spec_of({}), settings)[0]["spec"]["egress"][0]["to"]
    assert [each["ipBlock"]["cidr"] for each in peers if "ipBlock" in each] == ["::/0", "10.20.0.0/16"]


def test_a_gateways_refusal_is_passed_on():
    route = {"metadata": {"generation": 1}, "spec": {"parentRefs": [{"name": "edge", "namespace": "infra"}]}}
    refused = gateway.health_of(route | gateway_api.answer(False, "no listener allows this namespace"))
    assert refused.message == "the Gateway infra/edge has not accepted the TLSRoute: no listener allows this namespace"
    assert gateway.health_of(route | gateway_api.answer(True)).ready
