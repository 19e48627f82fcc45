"""Run it with: pytest examples/kopf-operator"""

from pathlib import Path

import pytest
from kopf.testing import KopfRunner

GREETING = "{apiVersion: example.com/v1, kind: Greeting, metadata: {name: first}, spec: {name: world}}"


@pytest.mark.kube_cluster(manifests=["crd.yaml"])
def test_a_greeting_is_answered(kube_cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(kube_cluster.kubeconfig))
    with KopfRunner(["run", "--standalone", "--all-namespaces", str(Path(__file__).with_name("greeter.py"))]):
        kube_cluster.kubectl("apply", "-f", "-", stdin=GREETING)
        kube_cluster.kubectl("wait", "greeting/first", "--for=jsonpath={.status.message}", "--timeout=120s")

    assert kube_cluster.kubectl("get", "greeting/first", "-o=jsonpath={.status.message}") == "Hello, world!"
