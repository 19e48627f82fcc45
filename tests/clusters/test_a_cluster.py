"""What one new cluster is like."""

import base64
import json
import stat
from dataclasses import replace

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hostplane.errors import HostplaneError
from hostplane.kube import kinds, waiting
from hostplane.kube.client import ApiError, Client
from hostplane.kube.config import Config
from hostplane.kube.objects import Key, dig
from hostplane.management.home import MANAGEMENT
from hostplane.pki import certificates
from tests.support.observing import is_refused, processes_under
from tests.support.waiting import eventually

EXTRA_CA = certificates.new_authority("company").certificate
NETWORKS = {"podCIDRs": ["10.10.0.0/16", "fd00:10::/56"], "serviceCIDRs": ["10.20.0.0/24", "fd00:20::/112"]}


@pytest.fixture(scope="module")
async def name(hostplane):
    spec = {
        "networking": NETWORKS,
        "serviceCA": EXTRA_CA.replace("\n", "\r\n"),
        "featureGates": {"HPAScaleToZero": True},
        "components": {"kube-controller-manager": {"extraArgs": {"node-monitor-grace-period": "21s"}}},
    }
    async with hostplane.cluster(**spec) as name:
        yield name


@pytest.fixture(scope="module")
async def kube(hostplane, name):
    async with hostplane.client(name) as client:
        yield client


@pytest.fixture(scope="module")
async def folder(hostplane, name):
    return hostplane.home / "clusters" / await hostplane.group(name)


async def test_it_is_usable_at_once_and_each_component_started_once(hostplane, name, kube):
    assert await kube.get(kinds.SERVICE_ACCOUNT, "default", "default")
    starts = {program: state.starts for program, state in (await hostplane.programs(name)).items()}
    assert starts == {"etcd": 1, "kube-apiserver": 1, "kube-controller-manager": 1, "kube-scheduler": 1}


async def test_a_deployment_gets_pods_and_the_scheduler_looks_at_them(hostplane, name, kube):
    await hostplane("kubectl", name, "--", "create", "deployment", "web", "--image=web.invalid/web", "--replicas=2")

    async def judged():
        return sum(bool(dig(pod, "status", "conditions")) for pod in await kube.list_all(kinds.POD, "default")) == 2

    await eventually(judged)


async def test_a_signed_csr_is_accepted_as_its_user(hostplane, name, kube):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=robot")
    request = x509.CertificateSigningRequestBuilder(subject).sign(key, hashes.SHA256())
    spec = {
        "request": base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode(),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["client auth"],
    }
    await kube.create(kinds.CSR.new("robot", spec=spec))
    await hostplane("kubectl", name, "--", "certificate", "approve", "robot")
    signed = await waiting.until(kube, kinds.CSR, "robot", holds=lambda csr: dig(csr, "status", "certificate"))
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    access = replace(
        kube.config, certificate=base64.b64decode(signed["status"]["certificate"]).decode(), key=pem.decode()
    )
    assert (await who(access))["username"] == "robot"


async def who(config):
    async with Client(config) as client:
        return (await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}))["status"][
            "userInfo"
        ]


async def test_pods_trust_the_service_ca_beside_the_clusters(kube):
    published = await waiting.until(kube, kinds.CONFIG_MAP, "kube-root-ca.crt", "default")
    assert published["data"]["ca.crt"] == kube.config.ca + EXTRA_CA


async def test_the_controller_managers_flags_come_from_its_config(hostplane, name, folder):
    config = json.loads((folder / "kube-controller-manager/files/config.json").read_text())
    assert config["extendedArguments"] == {"node-monitor-grace-period": ["21s"]}
    command = psutil.Process((await hostplane.programs(name))["kube-controller-manager"].pid).cmdline()
    assert {"--node-monitor-grace-period=21s", "--feature-gates=HPAScaleToZero=true"} <= set(command)


async def test_nodes_and_services_get_both_families(kube):
    await kube.create(kinds.NODE.new("one"))
    node = await waiting.until(kube, kinds.NODE, "one", holds=lambda node: dig(node, "spec", "podCIDRs"))
    assert node["spec"]["podCIDRs"] == ["10.10.0.0/24", "fd00:10::/64"]
    await kube.delete(kinds.NODE, "one")
    spec = {"ipFamilyPolicy": "RequireDualStack", "ports": [{"port": 80}]}
    v4, v6 = (await kube.create(kinds.SERVICE.new("both", "default", spec=spec)))["spec"]["clusterIPs"]
    assert (v4[:8], v6[:8]) == ("10.20.0.", "fd00:20:")


async def test_service_accounts_get_tokens_and_expired_bootstrap_tokens_go(kube):
    marks = {"annotations": {"kubernetes.io/service-account.name": "default"}}
    await kube.create(kinds.SECRET.new("token", "default", metadata=marks, type="kubernetes.io/service-account-token"))
    secret = await waiting.until(kube, kinds.SECRET, "token", "default", holds=lambda s: dig(s, "data", "token"))
    access = Config(kube.config.server, kube.config.ca, token=base64.b64decode(secret["data"]["token"]).decode())
    assert (await who(access))["username"] == "system:serviceaccount:default:default"
    old = {"token-id": "abcdef", "token-secret": "a" * 16, "expiration": "2001-01-01T00:00:00Z"}
    key = Key("kube-system", "bootstrap-token-abcdef")
    await kube.create(kinds.SECRET.new(key.name, key.namespace, type="bootstrap.kubernetes.io/token", stringData=old))
    await waiting.until_gone(kube, kinds.SECRET, key.name, key.namespace)


async def test_issued_access_has_only_its_users_rights_and_ends(hostplane, name):
    access = await hostplane.config(name, "--user", "robot", "--group", "readers", "--ttl", "10m")
    assert (await who(access))["groups"] == ["readers", "system:authenticated"]
    async with Client(access) as client:
        with pytest.raises(ApiError, match="forbidden"):
            await client.list_all(kinds.SECRET)
    brief = await hostplane.config(name, "--ttl", "1s")
    await eventually(lambda: is_refused(brief))


async def test_a_node_cannot_change_another(hostplane, name):
    async with hostplane.client(name, "--user", "system:node:one", "--group", "system:nodes") as client:
        with pytest.raises(ApiError, match="is not allowed to modify node"):
            await client.create(kinds.NODE.new("two"))


async def test_secrets_are_not_on_disk_in_the_clear(hostplane, kube, folder):
    async with hostplane.client() as management:
        for client, place in ((kube, folder), (management, folder.with_name(MANAGEMENT))):
            await client.create(kinds.SECRET.new("hidden", "default", stringData={"key": "needle-in-secret"}))
            await client.create(kinds.CONFIG_MAP.new("shown", "default", data={"key": "needle-in-map"}))
            stored = b"".join(path.read_bytes().rstrip(b"\0") for path in place.glob("etcd/data/**/wal/*.wal"))
            assert b"needle-in-map" in stored
            assert b"needle-in-secret" not in stored
            assert b"PRIVATE KEY" not in stored


async def test_its_credentials_open_neither_another_cluster_nor_its_own_etcd(hostplane, kube, folder):
    management = await hostplane.config()
    assert await is_refused(replace(kube.config, server=management.server, ca=management.ca))
    port = json.loads((folder / "site.json").read_text())["ports"]["etcd"]
    etcd = Config(f"https://127.0.0.1:{port}", (folder / "etcd/files/ca.crt").read_text())
    for access in (etcd, replace(etcd, certificate=kube.config.certificate, key=kube.config.key)):
        async with Client(access) as client:
            with pytest.raises(HostplaneError, match="cannot reach"):
                await client.send("GET", "/version")


async def test_all_is_on_loopback_in_private_files_and_no_key_is_shown(hostplane, name, folder):
    running = processes_under(hostplane.home)
    listening = {each.laddr.ip for process in running for each in process.net_connections() if each.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    assert [path for path in (folder, *folder.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert stat.S_IMODE((hostplane.home / "kubeconfig").stat().st_mode) == 0o600
    shown = [" ".join(process.cmdline()) for process in running] + [await hostplane("status", name, "-o", "yaml")]
    shown += [path.read_text(errors="replace") for path in hostplane.home.glob("clusters/*/*/log")]
    assert not any("PRIVATE KEY" in text or "unsafe-no-fsync" in text for text in shown)


async def test_the_commands_that_look(hostplane, name):
    resource = await hostplane.resource(name)
    row = next(line.split() for line in (await hostplane("list")).splitlines() if line.startswith(name))
    assert row[:4] == [name, "1.34.3", "Ready", resource["status"]["endpoint"]]
    assert name in [
        item["metadata"]["name"] for item in json.loads(await hostplane("list", "-A", "-o", "json"))["items"]
    ]
    assert "KubeControllerManagerReady" in await hostplane("status", name)
    assert "Serving securely" in await hostplane("logs", name, "kube-apiserver")
    assert len((await hostplane("logs", "--management", "etcd", "--tail", "2")).splitlines()) == 2
    wrong = await hostplane.attempt("logs", name, "nothing")
    assert (wrong.status, "kube-scheduler" in wrong.err) == (2, True)
    assert (await hostplane.attempt("kubectl", name, "--", "get", "pod", "absent")).status == 1
    assert (
        await hostplane("apply", "-f", "-", stdin=await hostplane("status", name, "-o", "yaml"))
        == f"hostedcontrolplane/{name} unchanged\n"
    )


async def test_the_shell_completes_commands_and_clusters(hostplane, name):
    async def completions(*words):
        shell = {
            "_HOSTPLANE_COMPLETE": "bash_complete",
            "COMP_WORDS": " ".join(words),
            "COMP_CWORD": str(len(words) - 1),
        }
        return (await type(hostplane)(hostplane.home, **shell)()).split()

    assert await completions("hostplane", "cre") == ["plain,create"]
    assert await completions("hostplane", "status", name[:-1]) == [f"plain,{name}"]
    assert "_HOSTPLANE_COMPLETE" in await hostplane("completion", "zsh")
