"""The pod runtime against a real API server. With no kubelet, what it writes is all there is to see."""

import asyncio
from base64 import b64decode

import pytest
import yaml
from cryptography import x509

from hostplane.api.cluster import HCP
from hostplane.kube import config, kinds
from hostplane.kube.objects import Key, condition, decode_secret, dig
from hostplane.runtimes.pods import manifests
from tests.pods import by_hand, gateway_api
from tests.support.command import manifest
from tests.support.waiting import eventually

API = "kube-apiserver"
PULL_SECRET = kinds.SECRET.new(
    "registry", "default", type=manifests.PULL_SECRET_TYPE, stringData={".dockerconfigjson": '{"auths":{"a":{}}}'}
)
ELABORATE = {
    "availability": "HighlyAvailable",
    "expose": {"hostname": "elaborate.test"},
    "audit": {},
    "tunnel": {"enabled": True},
    "hosting": {
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "control"},
        "tolerations": [{"key": "control", "operator": "Exists"}],
        "storageClass": "fast",
        "storageSize": "2Gi",
    },
    "components": {
        "etcd": {"nodeSelector": {"disk": "ssd"}, "resources": {"limits": {"memory": "1Gi"}}},
        "kube-scheduler": {"image": "allowed.invalid/scheduler:1", "extraArgs": {"config": "/$(POD_NAME)"}},
    },
}


@pytest.fixture(scope="module")
async def management():
    async with by_hand.management("--allow-image=allowed.invalid/*", "--allow-flag=kube-scheduler/config") as started:
        await started.kube.create(PULL_SECRET)
        yield started


@pytest.fixture(scope="module")
async def elaborate(management):
    """The namespace of a cluster that uses most fields."""
    return (await management.apply("elaborate", **ELABORATE))["status"]["namespace"]


async def pod_of(management, namespace, kind, name):
    return (await management.kube.get(kind, name, namespace))["spec"]["template"]["spec"]


async def served_names(management, namespace):
    pem = decode_secret(await management.kube.get(kinds.SECRET, API, namespace))["serving.pem"]
    names = x509.load_pem_x509_certificate(pem).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return {str(each.value) for each in names.value}


async def server_of(management, name):
    secret = await management.kube.get(kinds.SECRET, f"{name}-kubeconfig", "default")
    return config.parse(decode_secret(secret)["kubeconfig"], name).server


async def test_every_pod_passes_restricted_pod_security(management, elaborate):
    kube = management.kube
    namespace = await kube.get(kinds.NAMESPACE, elaborate)
    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"

    async def admitted():
        return len(await kube.list_all(kinds.POD, elaborate)) == 3 + 3 + 2 + 2

    await eventually(admitted)


async def test_placement_and_overrides_reach_the_pods(management, elaborate):
    etcd = await pod_of(management, elaborate, kinds.STATEFUL_SET, "etcd")
    assert etcd["nodeSelector"] == {"pool": "control", "disk": "ssd"}
    assert etcd["tolerations"] == [{"key": "control", "operator": "Exists"}]
    assert etcd["containers"][0]["resources"] == {"limits": {"memory": "1Gi"}}
    assert await management.kube.find(kinds.PRIORITY_CLASS, etcd["priorityClassName"])
    assert list(etcd["affinity"]["podAntiAffinity"]) == ["preferredDuringSchedulingIgnoredDuringExecution"]
    scheduler = await pod_of(management, elaborate, kinds.DEPLOYMENT, "kube-scheduler")
    assert scheduler["nodeSelector"] == {"pool": "control"}
    assert scheduler["containers"][0]["image"] == "allowed.invalid/scheduler:1"
    assert "--config=/$$(POD_NAME)" in scheduler["containers"][0]["args"]
    pulling = await management.kube.get(kinds.SECRET, scheduler["imagePullSecrets"][0]["name"], elaborate)
    assert decode_secret(pulling) == {".dockerconfigjson": b'{"auths":{"a":{}}}'}
    claim = await eventually(lambda: management.kube.find(kinds.VOLUME_CLAIM, "data-etcd-2", elaborate))
    assert (claim["spec"]["storageClassName"], claim["spec"]["resources"]["requests"]) == ("fast", {"storage": "2Gi"})
    assert len(await management.kube.list_all(kinds.DISRUPTION_BUDGET, elaborate)) == 4


async def test_each_pod_holds_only_its_own_keys(management, elaborate):
    held = {}
    for kind in (kinds.STATEFUL_SET, kinds.DEPLOYMENT):
        for controller in await management.kube.list_all(kind, elaborate):
            pod = controller["spec"]["template"]["spec"]
            assert pod["automountServiceAccountToken"] is False
            secrets = {each["name"]: each["secret"]["secretName"] for each in pod["volumes"] if "secret" in each}
            for container in pod["containers"]:
                (name,) = (secrets[each["name"]] for each in container["volumeMounts"] if each["name"] in secrets)
                files = decode_secret(await management.kube.get(kinds.SECRET, name, elaborate))
                held[container["name"]] = {file for file, text in files.items() if b"PRIVATE KEY" in text}
    assert held["etcd"] == {"member.pem"}
    assert held["kube-scheduler"] == {"serving.pem"}
    assert held["kube-controller-manager"] == {"serving.pem", "signer.key", "service-accounts.key"}
    clients = {"etcd-client.pem", "kubelet-client.pem", "front-proxy-client.pem"}
    assert held[API] == {"serving.pem", "service-accounts.key", *clients}


async def test_an_unbound_volume_is_named(management, elaborate):
    await eventually(lambda: has_reason(management, "elaborate", "VolumeUnbound"))
    result = await management.hostplane.attempt(
        "apply", "-f-", "--timeout=2s", stdin=manifest("elaborate", **ELABORATE)
    )
    assert result.status == 1
    assert "the volume claim data-etcd-0 is not bound (storage class fast)" in result.err
    result = await management.hostplane.attempt("logs", "elaborate", "etcd")
    assert "etcd has not started yet" in result.err


async def has_reason(management, name, reason):
    return (await management.verdict(name)).get("reason") == reason


@pytest.mark.parametrize("kind", [*manifests.KINDS, kinds.PRIORITY_CLASS], ids=lambda kind: kind.name)
async def test_deleted_objects_come_back_the_same(management, elaborate, kind):
    kube = management.kube
    for obj in await kube.list_all(kind, elaborate, labels="hostplane.dev/owner"):
        key = Key.of(obj)
        await kube.delete(kind, key.name, key.namespace)
        back = await eventually(lambda key=key: kube.find(kind, key.name, key.namespace))
        assert back["metadata"]["uid"] != obj["metadata"]["uid"]
        if kind != kinds.SERVICE or key.name == API:  # whose addresses are in kubeconfigs
            assert (back.get("spec"), back.get("data")) == (obj.get("spec"), obj.get("data"))


async def test_an_edited_object_is_put_right(management, elaborate):
    before = await management.kube.get(kinds.DEPLOYMENT, API, elaborate)
    edit = {"replicas": 0, "template": {"spec": {"containers": [{"name": API, "args": ["--help"]}]}}}
    await management.kube.patch(kinds.DEPLOYMENT, Key.of(before), {"spec": edit}, how="strategic")

    async def restored():
        return (await management.kube.get(kinds.DEPLOYMENT, API, elaborate))["spec"] == before["spec"]

    await eventually(restored)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"components": {"etcd": {"image": "other.invalid/etcd:1"}}}, "--allow-image"),
        ({"components": {API: {"extraArgs": {"tls-sni-cert-key": "a,b"}}}}, f"--allow-flag {API}/tls-sni-cert-key"),
    ],
)
async def test_what_the_administrator_has_not_allowed_never_runs(management, spec, cause):
    result = await management.hostplane.attempt("apply", "-f-", stdin=manifest("refused", **spec))
    assert (result.status, cause in result.err) == (2, True)
    assert not dig(await management.kube.get(HCP, "refused", "default"), "status", "version")


async def test_a_missing_permission_is_named(management):
    others = ["", HCP.api_version.partition("/")[0], "policy", "coordination.k8s.io", "scheduling.k8s.io", "apps"]
    reading = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    await management.grant([reading, {"apiGroups": others, "resources": ["*"], "verbs": ["*"]}])
    try:
        await management.kube.create(HCP.new("limited", "default"))
        await eventually(lambda: has_reason(management, "limited", "Forbidden"))
        result = await management.hostplane.attempt("apply", "-f-", "--timeout=2s", stdin=manifest("limited"))
        assert 'cannot patch resource "networkpolicies"' in result.err
    finally:
        await management.grant(by_hand.EVERYTHING)
    await eventually(lambda: has_reason(management, "limited", "VolumeUnbound"))


async def test_addresses_reach_the_certificate_and_kubeconfig_without_a_restart(management):
    kube = management.kube
    resource = await management.apply("moving", expose={"type": "LoadBalancer", "annotations": {"internal": "yes"}})
    namespace = resource["status"]["namespace"]
    assert "endpoint" not in resource["status"]
    assert (await kube.get(kinds.SERVICE, API, namespace))["metadata"]["annotations"]["internal"] == "yes"

    balancer = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}
    await kube.patch(kinds.SERVICE, Key(namespace, API), balancer, "status")
    assert await eventually(lambda: server_of(management, "moving")) == "https://192.0.2.7:6443"
    assert "192.0.2.7" in await served_names(management, namespace)

    await management.apply("moving", expose={"type": "LoadBalancer", "hostname": "moved.test"})
    assert await server_of(management, "moving") == "https://moved.test:6443"
    assert {"moved.test", "192.0.2.7"} <= await served_names(management, namespace)

    await management.apply("moving", expose={"type": "ClusterIP"})
    service = (await kube.get(kinds.SERVICE, API, namespace))["spec"]
    assert service["type"] == "ClusterIP"
    assert await server_of(management, "moving") == f"https://{service['clusterIP']}:6443"
    assert (await kube.get(kinds.DEPLOYMENT, API, namespace))["metadata"]["generation"] == 1


async def test_a_gateway_gets_a_route_for_as_long_as_it_is_wanted(management):
    kube = management.kube
    expose = {"type": "Gateway", "hostname": "routed.test", "gateway": {"name": "edge", "namespace": "infra"}}
    resource = await management.apply("routed", expose=expose)
    assert "TLSRoute is not installed" in condition(resource, "Ready")["message"]

    await gateway_api.install(kube)
    namespace = resource["status"]["namespace"]
    route = await eventually(lambda: kube.find(gateway_api.TLS_ROUTE, API, namespace))
    assert route["spec"] == {
        "parentRefs": [{"name": "edge", "namespace": "infra", "port": 443}],
        "hostnames": ["routed.test"],
        "rules": [{"backendRefs": [{"name": API, "port": 6443}]}],
    }
    assert await eventually(lambda: server_of(management, "routed")) == "https://routed.test:443"

    await management.operator.stop()
    await kube.apply(HCP.new("routed", "default", spec={}))
    management.operator.start()

    async def pruned():
        return not await kube.find(gateway_api.TLS_ROUTE, API, namespace)

    await eventually(pruned)


async def test_a_restarted_operator_writes_nothing(management, elaborate):
    async def quiet():
        before = await management.writes()
        await asyncio.sleep(1)
        return before == await management.writes() and before

    settled = await eventually(quiet)
    await management.operator.stop()
    management.operator.start()
    await eventually(management.operator.has_checked_everything)
    assert await eventually(quiet) == settled


async def test_diff_tells_what_then_restarts(management, elaborate):
    async def templates():
        listed = [*await management.kube.list_all(kinds.DEPLOYMENT, elaborate)]
        listed += await management.kube.list_all(kinds.STATEFUL_SET, elaborate)
        return {each["metadata"]["name"]: each["spec"]["template"] for each in listed}

    async def diff(spec):
        return await management.hostplane("diff", "-f-", stdin=manifest("elaborate", **spec))

    assert await diff(ELABORATE) == "elaborate: no changes\n"
    spec, moved = ELABORATE, ELABORATE["components"]["etcd"] | {"nodeSelector": {"disk": "nvme"}}
    for change, restarted in [
        ({"expose": ELABORATE["expose"] | {"annotations": {"a": "b"}}}, []),
        ({"expose": {"hostname": "renamed.test", "annotations": {"a": "b"}}}, [API]),  # for the tunnel's sake
        ({"featureGates": {"APIServerTracing": True}}, [API, "kube-controller-manager", "kube-scheduler"]),
        ({"components": ELABORATE["components"] | {"etcd": moved}}, ["etcd"]),
    ]:
        spec, before = spec | change, await templates()
        shown = await diff(spec)
        assert shown.endswith(f"elaborate: restarts {', '.join(restarted) or 'nothing'}\n")
        assert "PRIVATE KEY" not in shown
        for secret in await management.kube.list_all(kinds.SECRET, elaborate):
            keyed = [name for name, value in decode_secret(secret).items() if b"PRIVATE KEY" in value]
            assert not [name for name in keyed if secret["data"][name] in shown]
        await management.apply("elaborate", **spec)
        assert sorted(name for name, now in (await templates()).items() if now != before[name]) == restarted


async def test_diff_tells_of_sleep_rotation_labels_and_other_kinds(management):
    await management.apply("pictured")

    async def diff(*objects):
        return await management.hostplane.attempt("diff", "--exit-code", "-f-", stdin=yaml.safe_dump_all(objects))

    asleep, rotated, labelled, same, other, refused = await asyncio.gather(
        diff(HCP.new("pictured", spec={"asleep": True})),
        diff(HCP.new("pictured", spec={"rotation": {"authorities": "again"}})),
        diff(HCP.new("pictured", metadata={"labels": {"team": "blue"}})),
        diff(HCP.new("pictured"), PULL_SECRET),
        diff(PULL_SECRET | {"stringData": {".dockerconfigjson": '{"auths":{"swordfish":{}}}'}}),
        diff(HCP.new("pictured", spec={"availability": "HighlyAvailable"})),
    )
    assert asleep.out.endswith(f"pictured: stops etcd, {API}, kube-controller-manager, kube-scheduler\n")
    assert rotated.out.endswith("pictured: rotates its authorities\n")
    assert (labelled.status, "+    team: blue" in labelled.out) == (1, True)
    assert (same.status, same.out) == (0, "pictured: no changes\n")
    assert (other.status, other.out) == (1, "secret/registry would be configured\n")
    assert (refused.status, "availability" in refused.err) == (2, True)


async def test_diff_refuses_to_drop_a_fixed_field_that_another_tool_set_as_apply_does(management, elaborate):
    given = manifest("elaborate", **{key: value for key, value in ELABORATE.items() if key != "hosting"})
    result = await management.hostplane.attempt("diff", "-f-", stdin=given)
    assert (result.status, "storage" in result.err) == (2, True)


async def test_rendered_objects_are_the_same_each_time_and_an_api_server_takes_them(management):
    given = manifest("one", **ELABORATE) + "---\n" + manifest("two")
    first, second = await asyncio.gather(*(management.hostplane("render", "-f-", stdin=given) for _ in range(2)))
    assert first == second
    objects = list(yaml.safe_load_all(first))
    assert len({(obj["kind"], Key.of(obj)) for obj in objects}) == len(objects)
    values = {b64decode(value) for obj in objects if obj["kind"] == "Secret" for value in obj["data"].values()}
    assert values == {b"", b"{}"}
    for obj in objects:
        await management.kube.apply(obj, dry_run=obj["kind"] != "Namespace")


async def test_deleting_removes_all_that_it_had(management):
    kube = management.kube
    namespace = (await management.apply("doomed", expose={"type": "ClusterIP"}))["status"]["namespace"]
    assert await server_of(management, "doomed")
    await management.hostplane("delete", "doomed", "--yes")
    assert not await kube.find(kinds.NAMESPACE, namespace)
    assert not await kube.find(kinds.SECRET, "doomed-kubeconfig", "default")
    assert not await kube.find(HCP, "doomed", "default")
