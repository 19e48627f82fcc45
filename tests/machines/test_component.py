from dataclasses import replace

import pytest

from hostplane.api.cluster import spec_of
from hostplane.components import machine_settings, plan
from hostplane.components.component import CLUSTER_CA, Cluster
from hostplane.components.machine_controller import COMPONENT, NAME
from hostplane.components.site import Address, Site
from hostplane.errors import InputError
from hostplane.kube.objects import Key
from hostplane.operator import admission


@pytest.fixture
def cluster():
    record = admission.accept(None, spec_of({"spec": {"platform": {"local": {}}}}), "infra")
    places = {"host_template": "{name}.hosted.svc", "files_template": "/files", "data_template": "/data"}
    common = {"bind": "0.0.0.0", "etcd_version": "3.5.16", "member": "etcd-0", "nodes": Address("api.example.com", 443)}
    return Cluster(record, Site(plan.ports_of(record.spec), **places, **common))


def settings_of(cluster, folder):
    [workload] = COMPONENT.workloads(cluster)
    (folder / machine_settings.SETTINGS).write_text(workload.files[machine_settings.SETTINGS])
    return machine_settings.load(folder)


def test_only_a_platform_with_machines_gets_it(cluster):
    assert COMPONENT in plan.components_of(cluster.spec)
    assert COMPONENT not in plan.components_of(spec_of({}))


def test_planning_again_changes_nothing(cluster):
    assert COMPONENT.workloads(cluster) == COMPONENT.workloads(cluster)
    assert COMPONENT.objects(cluster) == COMPONENT.objects(cluster)


def test_replicas_elect_a_leader(cluster, tmp_path):
    replicated = replace(cluster, site=replace(cluster.site, replicated=True))
    assert [COMPONENT.workloads(each)[0].replicas for each in (cluster, replicated)] == [1, 2]
    assert [settings_of(each, tmp_path).elect for each in (cluster, replicated)] == [False, True]


def test_a_node_made_during_a_rotation_trusts_only_the_signer(cluster, tmp_path):
    cluster.keys.authority(CLUSTER_CA)
    cluster.keys.add_successors()
    cluster.keys.promote_successors()
    assert settings_of(cluster, tmp_path).ca == cluster.keys.authority(CLUSTER_CA).certificate != cluster.ca


def test_the_objects_have_the_names_that_users_know(cluster):
    role, objects = "system:kubermatic-machine-controller", COMPONENT.objects(cluster)
    assert {f"{each['kind']} {Key.of(each)}" for each in objects} == {
        *(f"CustomResourceDefinition machine{kind}s.cluster.k8s.io" for kind in ("", "set", "deployment")),
        "MutatingWebhookConfiguration machine-controller.kubermatic.io",
        f"ClusterRole {role}",
        *(f"ClusterRoleBinding {role}:{name}" for name in ("controller", "kubelet-bootstrap", "node-signer")),
        *(
            f"{kind} {namespace}/{NAME}"
            for kind in ("Role", "RoleBinding")
            for namespace in ("kube-system", "kube-public", "default")
        ),
    }


def test_settings_of_another_format_are_refused_by_name(tmp_path):
    (tmp_path / machine_settings.SETTINGS).write_text('{"format": 2}')
    with pytest.raises(InputError, match=r"settings\.json: .*format"):
        machine_settings.load(tmp_path)
