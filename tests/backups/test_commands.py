"""`backup`, `create --from-backup` and `clone`, as a user runs them."""

import os
import stat
from base64 import b64encode
from types import SimpleNamespace
from uuid import UUID

import pytest

from hostplane.api import model
from hostplane.api.cluster import HCP
from hostplane.cli import etcd_access
from hostplane.cli.uploading import Upload
from hostplane.components.apiserver import ENCRYPTION_KEY
from hostplane.kube import kinds, waiting
from hostplane.kube.client import ApiError, Client
from hostplane.kube.kinds import Kind
from hostplane.kube.objects import Key, condition, decode_secret, dig, encode_secret
from hostplane.operator import records
from hostplane.operator.data import age, gateway, storage
from tests.backups.support import admits, assert_filled, fill, kill_operator, unpacked, until_condition
from tests.support.waiting import eventually

VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
VALIDATING_WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    namespaced=False,
)
BOOTSTRAP_TOKEN = "abcdef.0123456789abcdef"
LARGE = 6  # together more than etcd 3.4's gateway sends at once


async def tie_to_the_world(client):
    """Returns a service account's lasting token."""
    for index in range(LARGE):
        content = {"blob": b64encode(os.urandom(900_000)).decode()}
        await client.create(kinds.CONFIG_MAP.new(f"large-{index}", "default", binaryData=content))
    await client.create(kinds.NODE.new("worker"))
    token = dict(zip(["token-id", "token-secret"], BOOTSTRAP_TOKEN.split("."), strict=True))
    data = encode_secret(token | {"usage-bootstrap-authentication": "true"})
    await client.create(
        kinds.SECRET.new("bootstrap-token-abcdef", "kube-system", type="bootstrap.kubernetes.io/token", data=data)
    )
    finalizers = {"finalizers": ["service.kubernetes.io/load-balancer-cleanup", "example.com/kept"]}
    await client.create(
        kinds.SERVICE.new("web", "default", metadata=finalizers, spec={"type": "LoadBalancer", "ports": [{"port": 80}]})
    )
    address = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}
    await client.patch(kinds.SERVICE, Key("default", "web"), address, "status")
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    await client.create(VOLUME.new("disk", spec=volume | {"csi": {"driver": "disk.example", "volumeHandle": "1"}}))
    await client.create(VOLUME.new("folder", spec=volume | {"hostPath": {"path": "/srv"}}))
    unanswered = {
        "name": "policy.example.com",
        "clientConfig": {"service": {"name": "absent", "namespace": "default"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-public"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    for kind in (VALIDATING_WEBHOOKS, kinds.MUTATING_WEBHOOKS):
        await client.create(kind.new("policy", webhooks=[unanswered]))
    account = {"annotations": {"kubernetes.io/service-account.name": "default"}}
    await client.create(
        kinds.SECRET.new("robot", "default", metadata=account, type="kubernetes.io/service-account-token")
    )
    secret = await waiting.until(client, kinds.SECRET, "robot", "default", holds=lambda each: each.get("data"))
    return decode_secret(secret)["token"].decode()


@pytest.fixture(scope="module")
async def token(hostplane):
    """That of a service account in the cluster `source`, which exists while this file's tests run."""
    await hostplane("create", "source")
    async with hostplane.client("source") as client:
        await fill(client)
        yield await tie_to_the_world(client)
    await hostplane.attempt("delete", "source", "--yes")


@pytest.fixture(scope="module")
async def file(hostplane, token, tmp_path_factory):
    path = tmp_path_factory.mktemp("backups") / "source.backup"
    await hostplane("backup", "source", "-o", path)
    return path


async def names(client, kind, namespace=""):
    return {each["metadata"]["name"] for each in await client.list_all(kind, namespace)}


async def assert_is_a_detached_copy(hostplane, name, token):
    theirs, ours = await hostplane.config("source"), await hostplane.config(name)
    async with Client(theirs) as client:
        uid = (await client.get(kinds.SERVICE, "web", "default"))["metadata"]["uid"]
    async with Client(ours) as client:
        await assert_filled(client)
        assert {f"large-{index}" for index in range(LARGE)} <= await names(client, kinds.CONFIG_MAP, "default")
        assert await names(client, kinds.SECRET) == {"password"}
        assert await names(client, kinds.NODE) == set()
        assert await names(client, VOLUME) == {"folder"}
        service = await client.get(kinds.SERVICE, "web", "default")
        assert (service["metadata"]["finalizers"], service["status"]) == (["example.com/kept"], {"loadBalancer": {}})
        assert UUID(service["metadata"]["uid"]) != UUID(uid), "it would name the source's load balancer"
        with pytest.raises(ApiError, match="failed calling webhook"):
            await client.create(kinds.CONFIG_MAP.new("unchecked", "kube-public"))
        trust = await client.get(kinds.CONFIG_MAP, "extension-apiserver-authentication", "kube-system")
        assert trust["data"]["client-ca-file"] == ours.ca != theirs.ca
    assert not await admits(theirs, certificate=ours.certificate, key=ours.key)
    for each in ({"token": token}, {"token": BOOTSTRAP_TOKEN}, {"certificate": theirs.certificate, "key": theirs.key}):
        assert await admits(theirs, **each)
        assert not await admits(ours, **each)
    async with hostplane.client() as client:
        source, copy = [(await records.read(client, await hostplane.resource(each)))[0] for each in ("source", name)]
    assert source.infra_id != copy.infra_id
    assert source.keys.symmetric(ENCRYPTION_KEY)[0] not in copy.encode().decode()


async def test_the_file_is_private_and_events_keep_their_expiry(file):
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert list(file.parent.iterdir()) == [file]
    header, pages = await unpacked(storage.read_file(file))
    assert "etcd" not in header.keys.authorities
    events = [each.ttl for page in pages for each in page if each.key.startswith(b"/registry/events/")]
    assert events
    assert all(0 < ttl <= 3700 for ttl in events)


async def test_bad_input_is_refused_before_anything_is_made(own_home, file, tmp_path):
    whole, bad = file.read_bytes(), tmp_path / "bad"
    for content, options, problem in [
        (whole[:-100], [], "cut short"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), [], "checksum does not match"),
        (whole.replace(b"0001", b"0002", 1), [], "newer hostplane"),
        (whole, ["--version", "1.33"], "not in 1.33"),
    ]:
        bad.write_bytes(content)
        result = await own_home.attempt("create", "copy", "--from-backup", bad, *options)
        assert (result.status, problem in result.err) == (2, True), result.err
    assert not own_home.home.exists()


async def test_a_sleeping_cluster_is_saved_and_cloned_without_waking(hostplane, token, tmp_path):
    await hostplane("sleep", "source")
    await hostplane("backup", "source", "-o", tmp_path / "asleep")
    assert (await unpacked(storage.read_file(tmp_path / "asleep")))[0].name == "source"
    await hostplane("clone", "source", "clone", "--no-wait")
    async with hostplane.client() as client:
        await waiting.until(client, HCP, "clone", "default", holds=lambda live: condition(live, "Restored"))
    await kill_operator(hostplane)
    await until_condition(hostplane, "clone", "Ready", "Ready")

    async def nothing_runs():
        return not await hostplane.programs("source")

    await eventually(nothing_runs)
    assert dig(await hostplane.resource("source"), "spec", "asleep")
    await hostplane("wake", "source")
    await assert_is_a_detached_copy(hostplane, "clone", token)
    await hostplane("delete", "clone", "--yes")


async def test_a_cluster_that_has_never_run_is_cloned_and_a_copy_that_sleeps_at_once_is_saved(hostplane, tmp_path):
    copying = {"restore": {"cluster": {"name": "unborn"}}, "backup": {"folder": str(tmp_path)}}
    await hostplane.apply("unborn", "--no-wait", asleep=True)
    await hostplane.apply("sleeper", "--no-wait", asleep=True, **copying)
    await until_condition(hostplane, "sleeper", "BackedUp", "Saved")
    for name in ("sleeper", "unborn"):
        await hostplane("delete", name, "--yes")


async def begin_upload(hostplane, name, upload):
    """What a command that was killed halfway leaves behind."""
    await hostplane.apply(name, "--no-wait", restore=model.write(upload.restore))
    await until_condition(hostplane, name, "Ready", "AwaitingUpload")
    async with hostplane.client() as client:
        record, site = await records.read(client, resource := await hostplane.resource(name))
    async with etcd_access.connect(SimpleNamespace(embedded=True), resource, record, site) as etcd:
        await etcd.change(gateway.put(b"/registry/secrets/default/stray", b"half of something"))


async def test_a_killed_restore_serves_nothing_and_resumes(hostplane, token, tmp_path):
    key, path = age.new_identity(), tmp_path / "sealed"
    (tmp_path / "key").write_text(key)
    await hostplane("backup", "source", "-o", path, "--recipient", age.recipient_of(key))
    assert path.read_bytes().startswith(b"age-encryption.org/v1")
    arguments = ["create", "copy", "--from-backup", path, "--identity", tmp_path / "key"]
    await begin_upload(hostplane, "copy", await Upload.checked(path, tmp_path / "key", take_over=False))
    await kill_operator(hostplane)
    await until_condition(hostplane, "copy", "Ready", "AwaitingUpload")
    assert set(await hostplane.programs("copy")) == {"etcd"}
    await hostplane(*arguments)
    await assert_is_a_detached_copy(hostplane, "copy", token)
    assert "already exists" in (await hostplane.attempt(*arguments)).err
    await hostplane("delete", "copy", "--yes")


async def test_restore_is_ignored_on_a_cluster_that_exists(hostplane, token):
    async with hostplane.client() as client:
        await client.patch(HCP, Key("default", "source"), {"spec": {"restore": {"cluster": {"name": "other"}}}})
    await until_condition(hostplane, "source", "Restored", "Ignored")
    async with hostplane.client("source") as client:
        await assert_filled(client)


async def test_after_a_take_over_old_clients_carry_on(hostplane, token, file):
    arguments = ["create", "heir", "--from-backup", file, "--take-over"]
    assert "still exists here" in (await hostplane.attempt(*arguments)).err
    before, old = (await hostplane.resource("source"))["status"], await hostplane.config("source")
    async with Client(old) as client:
        late = await client.create(kinds.CONFIG_MAP.new("after-the-backup", "default"))
    await hostplane("delete", "source", "--yes")
    await hostplane(*arguments)
    after = (await hostplane.resource("heir"))["status"]
    assert (after["endpoint"], after["infraID"]) == (before["endpoint"], before["infraID"])
    assert await admits(old, token=token)
    async with Client(old) as client:
        await assert_filled(client)
        assert await names(client, kinds.NODE) == {"worker"}
        assert await names(client, VOLUME) == {"disk", "folder"}
        assert dig(await client.get(kinds.SERVICE, "web", "default"), "status", "loadBalancer", "ingress")
        resumed = {"watch": "true", "resourceVersion": late["metadata"]["resourceVersion"]}
        async with client.stream(kinds.CONFIG_MAP.path(namespace="default"), resumed, silence=60) as lines:
            assert b'"code":410' in await anext(lines), "a watch must be told to list again"
    await hostplane("delete", "heir", "--yes")
