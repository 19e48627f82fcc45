from pathlib import Path

import pytest

import hostplane.testing
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.client import Client
from hostplane.kube.kinds import Kind

CRD = Path(__file__).parents[2] / "examples/kopf-operator/crd.yaml"


async def test_a_resource_can_be_preloaded_before_its_crd_and_namespace(tmp_path):
    (tmp_path / "a.json").write_text(
        '{"apiVersion": "example.com/v1", "kind": "Greeting", "metadata": {"name": "a", "namespace": "n"}}'
    )
    (tmp_path / "b.yml").write_text('{kind: List, items: [{apiVersion: v1, kind: Namespace, metadata: {name: "n"}}]}')
    async with hostplane.testing.cluster(manifests=[tmp_path, CRD], without=["kube-scheduler"]) as cluster:
        async with Client(cluster.config) as client:
            assert await client.get(Kind("example.com/v1", "Greeting", "greetings"), "a", "n")
        assert list(cluster.logs()) == ["etcd", "kube-apiserver", "kube-controller-manager"]
    assert not cluster.kubeconfig.parent.exists()


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({"version": "1.20"}, InputError, "not supported"),
        ({"spec": {"featureGates": {"Nope": True}}}, InputError, "no gate Nope"),
        ({"manifests": ["absent.yaml"]}, InputError, "cannot read absent.yaml"),
        ({"without": ["etcd"]}, InputError, "can be left out"),
        ({"spec": {"components": {"etcd": {"extraArgs": {"nonsense": 1}}}}}, HostplaneError, "etcd exited.*nonsense"),
    ],
)
def test_a_cluster_that_cannot_be_had_says_why(settings, error, cause):
    with pytest.raises(error, match=cause), hostplane.testing.cluster(**settings):
        pass
