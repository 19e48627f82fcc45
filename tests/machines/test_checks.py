"""What admission and the approval of certificates let through."""

from base64 import b64encode

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from hostplane.api.machine_sets import DeploymentSpec
from hostplane.api.machines import JOIN_TIMEOUT, MachineSpec
from hostplane.api.model import read
from hostplane.errors import InputError
from hostplane.machines import certificates, validation
from tests.machines.requests import serving_request
from tests.machines.support import deployment, machine_spec

KEY = ed25519.Ed25519PrivateKey.generate()
PUBLIC = KEY.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
PRIVATE = KEY.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()


@pytest.mark.parametrize(
    ("asked", "before", "exact"),
    [
        ("", "", "1.34.5"),
        ("", "1.33.1", "1.33.1"),
        ("1.34", "1.34.1", "1.34.1"),
        ("1.34", "1.33.1", "1.34.5"),
        ("1.33", "", "1.33.4"),
        ("v1.31.2", "1.34.1", "1.31.2"),
    ],
)
def test_kubelet_versions_are_made_exact_and_never_move_unasked(asked, before, exact):
    assert validation.kubelet_version(asked, before, "1.34.5", "spec") == exact


@pytest.mark.parametrize(
    ("asked", "cause"),
    [("1.35.0", "newer"), ("1.30.9", "behind"), ("1.31", "patch"), ("latest", "not a"), ("1.34.3\n", "not a")],
)
def test_kubelet_versions_that_are_refused(asked, cause):
    with pytest.raises(InputError, match=cause):
        validation.kubelet_version(asked, "", "1.34.5", "spec")


def with_key(key):
    return {"providerSpec": {"value": {"cloudProvider": "azure", "sshPublicKeys": [key]}}}


def test_an_ssh_key_may_have_a_comment_and_its_files_line_end():
    spec = read(with_key(f"{PUBLIC} me@laptop\r\n"), MachineSpec, "spec")
    assert validation.check_machine(spec, "spec") is None


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (with_key(PRIVATE), r"sshPublicKeys\[0\]: must be one line"),
        (with_key("<< YOUR_PUBLIC_KEY >>"), "not an SSH public key"),
        (with_key(PUBLIC[:-8]), "not an SSH public key"),
        (machine_spec(metadata={"labels": {"a": "b,c=d"}}), "the value of a"),
        (machine_spec(metadata={"labels": {"a b": ""}}), "not a key"),
        (machine_spec(metadata={"annotations": {"a/b/c": ""}}), "not a key"),
        (machine_spec(taints=[{"key": "", "effect": "NoSchedule"}]), "spec.taints"),
        (machine_spec(taints=[{"key": "a", "effect": "NoSchedule"}] * 2), "same key and effect"),
    ],
)
def test_machines_that_are_refused(spec, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        validation.check_machine(read(spec, MachineSpec, "spec"), "spec")
    assert "PRIVATE" not in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"selector": {}}, "cannot be empty"),
        ({"selector": {"matchExpressions": [{"key": "pool", "operator": "In"}]}}, "need values"),
        ({"strategy": {"rollingUpdate": {"maxSurge": -1}}}, "maxSurge"),
        ({"strategy": {"rollingUpdate": {"maxSurge": "1"}}}, "without quotes"),
        ({"strategy": {"rollingUpdate": {"maxUnavailable": "101%"}}}, "more than 100%"),
        ({"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}, "both be 0"),
        ({"template": machine_spec(metadata={"name": "same"})}, "name of its own"),
        ({"annotations": {JOIN_TIMEOUT: "soon"}}, "not a duration"),
    ],
)
def test_deployments_that_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        validation.check_deployment(read(deployment("pool", **change)["spec"], DeploymentSpec, "spec"))


def objection(pem, **change):
    spec = {
        "request": b64encode(pem).decode(),
        "signerName": "kubernetes.io/kubelet-serving",
        "username": "system:node:one",
        "groups": ["system:nodes", "system:authenticated"],
        "usages": ["digital signature", "server auth"],
    }
    return certificates.objection(spec | change, "one", ["10.0.0.4", "one.internal"])


OWN = serving_request("one", ["one", "one.internal", "10.0.0.4"])


def test_a_kubelets_own_request_passes():
    assert objection(OWN) is None


@pytest.mark.parametrize(
    ("pem", "change", "cause"),
    [
        (serving_request("one", ["one", "10.0.0.5"]), {}, "names 10.0.0.5"),
        (serving_request("one", ["kubernetes"]), {}, "names kubernetes"),
        (serving_request("one", [x509.DNSName("10.0.0.4")]), {}, "names 10.0.0.4"),
        (serving_request("one", ["one", x509.RFC822Name("one@example.com")]), {}, "names one@"),
        (serving_request("one", [x509.UniformResourceIdentifier("one")]), {}, "names one"),
        (serving_request("one", []), {}, "names no host"),
        (serving_request("two", ["one"]), {}, "another subject"),
        (serving_request("one", ["one"], "system:masters"), {}, "another subject"),
        (OWN + OWN, {}, "well-formed"),
        (b"text", {}, "well-formed"),
        (OWN, {"usages": ["server auth", "client auth"]}, "other uses"),
        (OWN, {"signerName": "kubernetes.io/kube-apiserver-client"}, "not a kubelet's"),
        (OWN, {"username": "one"}, "not a kubelet's"),
        (OWN, {"groups": ["system:authenticated"]}, "not a kubelet's"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_requests_that_are_not_approved(pem, change, cause):
    assert cause in objection(pem, **change)
