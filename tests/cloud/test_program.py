"""The program as a process: exit statuses, election and ports."""

import asyncio
import json
import signal
import ssl

import aiohttp
import pytest

from hostplane import tls
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.objects import Key, dig
from hostplane.pki import certificates
from tests.cloud.stage import eventually, free_port, service

LEASE = Key("kube-system", "cloud-controller-manager")


async def holder(stage):
    return dig(await stage.kube.find(kinds.LEASE, LEASE.name, LEASE.namespace), "spec", "holderIdentity")


async def get(url, context, **headers):
    async def attempt():
        try:
            async with aiohttp.ClientSession() as session, session.get(url, ssl=context, headers=headers) as response:
                return response.status, await response.text()
        except aiohttp.ClientConnectorError:
            return None

    return await eventually(attempt)


def write_pair(stage, name, authority, *hosts):
    pair = certificates.issue(authority, name, hosts=hosts, client=False)
    (stage.folder / f"{name}.crt").write_text(pair.certificate)
    (stage.folder / f"{name}.key").write_text(pair.key)
    return stage.folder / f"{name}.crt", stage.folder / f"{name}.key"


async def test_one_leads_hands_over_on_sigterm_and_exits_if_deposed(stage):
    await stage.populate()
    flags = (
        "--leader-elect",
        "--leader-elect-retry-period=1s",
        "--leader-elect-lease-duration=40s",
        "--leader-elect-renew-deadline=30s",
        "--log-format=json",
    )
    async with stage.process(*flags) as first:
        leader = await eventually(lambda: holder(stage))
        async with stage.process(*flags) as second:
            await eventually(lambda: len(stage.arm.login.attempts) == 2)
            assert await stage.serve(service("a"))
            assert len(stage.arm.log.writes) == 5
            first.send_signal(signal.SIGTERM)
            assert await first.wait() == 0
            assert await stage.serve(service("b"))
            assert await holder(stage) != leader
            await stage.kube.patch(kinds.LEASE, LEASE, {"spec": {"holderIdentity": "usurper"}})
            assert await second.wait() == 1
    *lines, last = (stage.folder / "log").read_text().splitlines()
    assert all(json.loads(line)["msg"] for line in lines)
    assert "usurper took the Lease" in last


async def test_a_rejected_credential_ends_the_program_with_one_message(stage):
    stage.configure(aadClientSecret="hunter2")
    async with stage.process() as process:
        assert await process.wait() == 1
    [line] = (stage.folder / "log").read_text().splitlines()
    assert line.startswith("error: ")
    assert "hunter2" not in line


async def test_the_cluster_decides_who_sees_what(stage):
    port, plain, admin = free_port(), free_port(), stage.kube.config
    url, kube = f"https://127.0.0.1:{port}", stage.kube
    await kube.apply(kinds.SERVICE_ACCOUNT.new("scraper", "default"))
    token = (await kube.request("POST", kinds.SERVICE_ACCOUNT.path("scraper", "default", "token"), {"spec": {}}))[
        "status"
    ]
    bearer = {"Authorization": f"Bearer {token['token']}"}
    flags = (f"--secure-port={port}", "--bind-address=127.0.0.1", f"--port={plain}", "--address=127.0.0.1")
    uncached = "--authorization-webhook-cache-unauthorized-ttl=0"
    async with stage.running(*flags, uncached, f"--cert-dir={stage.folder}/certs"):
        await stage.settle()
        ca = (stage.folder / "certs" / "cloud-controller-manager.crt").read_text()
        anonymous, master = tls.client_context(ca), tls.client_context(ca, admin.certificate, admin.key)
        assert [await get(url + path, anonymous) for path in ("/healthz", "/readyz")] == [(200, "ok")] * 2
        assert [(await get(url + path, anonymous))[0] for path in ("/metrics", "/configz", "/debug/pprof")] == [403] * 3
        assert (await get(f"{url}/metrics", anonymous, Authorization="Bearer wrong"))[0] == 401
        assert (await get(f"{url}/metrics", anonymous, **{"X-Remote-User": "a", "X-Remote-Group": "system:masters"}))[
            0
        ] == 403
        assert (await get(f"{url}/metrics", anonymous, **bearer))[0] == 403
        assert '"cluster_name": "kubernetes"' in (await get(f"{url}/configz", master))[1]

        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:monitoring"}
        subjects = [{"kind": "ServiceAccount", "name": "scraper", "namespace": "default"}]
        await kube.apply(kinds.CLUSTER_ROLE_BINDING.new("scraper", roleRef=role, subjects=subjects))

        async def scraped():
            return "hostplane_reconcile_seconds" in (await get(f"{url}/metrics", anonymous, **bearer))[1]

        await eventually(scraped)
        assert [(await get(f"http://127.0.0.1:{plain}{path}", False))[0] for path in ("/healthz", "/metrics")] == [
            200,
            404,
        ]


async def test_given_certificates_are_served_by_name_and_renewed(stage):
    old, new, named, proxies = (certificates.new_authority(name) for name in ("old", "new", "named", "proxies"))
    (stage.folder / "proxies.crt").write_text(proxies.certificate)
    port, (crt, key) = free_port(), write_pair(stage, "main", old, "127.0.0.1")
    flags = [
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        f"--tls-cert-file={crt}",
        f"--tls-private-key-file={key}",
        "--tls-sni-cert-key={},{}".format(*write_pair(stage, "sni", named, "ccm.example")),
        "--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_AES_128_GCM_SHA256",
        f"--requestheader-client-ca-file={stage.folder}/proxies.crt",
        "--requestheader-allowed-names=front",
    ]
    async with stage.running(*flags):
        headers = {"X-Remote-User": "someone", "X-Remote-Group": "system:masters"}
        for name, status in (("front", 200), ("other", 401)):
            pair = certificates.issue(proxies, name, groups=["system:masters"])
            context = tls.client_context(old.certificate, pair.certificate, pair.key)
            assert (await get(f"https://127.0.0.1:{port}/metrics", context, **headers))[0] == status
        context = tls.client_context(named.certificate)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context, server_hostname="ccm.example")
        assert writer.get_extra_info("cipher")[0] == "ECDHE-ECDSA-AES128-GCM-SHA256"
        writer.close()
        write_pair(stage, "main", new, "127.0.0.1")
        assert await get(f"https://127.0.0.1:{port}/healthz", tls.client_context(new.certificate)) == (200, "ok")


async def test_master_overrides_the_kubeconfig(stage):
    server = stage.kube.config.server
    stage.kubeconfig.write_text(stage.kubeconfig.read_text().replace(server, f"https://127.0.0.1:{free_port()}"))
    async with stage.running(f"--master={server}"):
        await stage.settle()
    assert {request.headers["User-Agent"] for request in stage.arm.log} == {"cloud-controller-manager"}


@pytest.mark.parametrize("flag", ["--client-ca-file={0}/kubeconfig", "--tls-cipher-suites=TLS_NONE"])
async def test_bad_serving_options_name_their_flag(stage, flag):
    with pytest.raises(InputError, match=flag.partition("=")[0]):
        async with stage.running(f"--secure-port={free_port()}", flag.format(stage.folder)) as program:
            await program
