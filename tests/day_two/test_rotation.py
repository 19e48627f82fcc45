import asyncio
import base64
import json
import ssl
import time
from dataclasses import replace

import pytest
from yarl import URL

from hostplane import tls
from hostplane.api.cluster import HCP
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.objects import condition, decode_secret, dig
from hostplane.pki.keyring import Keyring
from tests.support.observing import is_refused, restarted
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def name(hostplane):
    async with hostplane.cluster() as name:
        yield name


async def served_certificate(config):
    server = URL(config.server)
    _, writer = await asyncio.open_connection(server.host, server.port, ssl=tls.client_context(config.ca))
    writer.close()
    return writer.get_extra_info("peercert")


async def test_new_certificates_reach_the_api_server_with_no_restart(hostplane, name):
    config, before = await hostplane.config(name), await hostplane.programs(name)
    serial = (await served_certificate(config))["serialNumber"]
    await hostplane("rotate", name)

    async def is_new():
        return (await served_certificate(config))["serialNumber"] != serial

    await eventually(is_new)
    assert restarted(before, await hostplane.programs(name)) == {"kube-controller-manager", "kube-scheduler"}
    assert (await hostplane.config(name)).certificate != config.certificate
    assert not await is_refused(config)


async def test_new_authorities_void_every_old_credential_whenever_the_operator_is_killed(hostplane, name):
    files = hostplane.home / "clusters" / await hostplane.group(name) / "kube-apiserver/files"
    old, old_keys = await hostplane.config(name), encryption_keys(files)
    async with Client(old) as kube:
        await kube.create(kinds.SECRET.new("kept", "default", stringData={"key": "value"}, immutable=True))
        marks = {"annotations": {"kubernetes.io/service-account.name": "default"}}
        await kube.create(
            kinds.SECRET.new("token", "default", metadata=marks, type="kubernetes.io/service-account-token")
        )
        old_token = await stored_token(kube)

    await hostplane("rotate", name, "--ca", "--no-wait")
    async with hostplane.client() as management:
        for step in ("trusting", "switching", "dropping"):
            await waiting.until(
                management,
                HCP,
                name,
                "default",
                holds=lambda each, step=step: step in condition(each, "Ready")["message"],
            )
            await hostplane.kill_operator()
    await hostplane("up")

    new = await hostplane.config(name)
    assert new.ca.count("BEGIN") == 1
    assert await is_refused(replace(old, ca=new.ca))
    assert await is_refused(Config(new.server, new.ca, token=old_token))
    assert not await is_refused(replace(new, ca=old.ca)), "a pod that started before can still verify the server"
    assert len(encryption_keys(files) - old_keys) == len(encryption_keys(files)) == 1
    async with Client(new) as kube:
        assert (await kube.get(kinds.SECRET, "kept", "default"))["data"] == {"key": "dmFsdWU="}
        assert not await is_refused(Config(new.server, new.ca, token=await stored_token(kube)))
        await waiting.until(
            kube, kinds.CONFIG_MAP, "kube-root-ca.crt", "default", holds=lambda each: each["data"]["ca.crt"] == new.ca
        )
        trusted = await waiting.until(kube, kinds.CONFIG_MAP, "extension-apiserver-authentication", "kube-system")
        assert trusted["data"]["client-ca-file"] == new.ca
        info = await kube.get(kinds.CONFIG_MAP, "cluster-info", "kube-public")
        assert base64.b64encode(new.ca.encode()).decode() in info["data"]["kubeconfig"]


def encryption_keys(files):
    [provider] = json.loads((files / "encryption.json").read_text())["resources"][0]["providers"]
    return {key["secret"] for key in provider["secretbox"]["keys"]}


async def stored_token(kube):
    secret = await waiting.until(kube, kinds.SECRET, "token", "default", holds=lambda each: dig(each, "data", "token"))
    return decode_secret(secret)["token"].decode()


async def test_certificates_renew_over_several_lifetimes_and_after_expiring_while_off(own_home):
    await own_home.apply("brief", certificateLifetime="30s")
    first, expiries = await own_home.config("brief"), set()
    async with own_home.client() as management:
        while len(expiries) < 4:
            config = await own_home.config("brief")
            assert not await is_refused(config)
            assert ssl.cert_time_to_seconds((await served_certificate(config))["notAfter"]) > time.time()
            expiries.add((await management.get(HCP, "brief", "default"))["status"]["certificatesExpire"])
            await asyncio.sleep(3)
    assert await is_refused(first)
    assert 'hostplane_certificate_expiry_timestamp_seconds{cluster="default/brief"}' in await own_home.metrics()
    assert "Certificates expire" in await own_home("status", "brief")

    await own_home("down")
    await asyncio.sleep(31)
    await own_home("up")
    await own_home("kubectl", "brief", "--", "create", "namespace", "later")
    async with own_home.client("brief") as kube:
        await waiting.until(kube, kinds.SERVICE_ACCOUNT, "default", "later")


def test_a_leaf_is_issued_again_only_for_a_reason(monkeypatch):
    keys = Keyring(lifetime=300)
    first = keys.leaf("ca", "user", hosts=["a", "b"])
    assert keys.leaf("ca", "user", hosts=["b", "a"]) == first
    moved = keys.leaf("ca", "user", hosts=["c"])
    keys.add_successors()
    assert keys.leaf("ca", "user", hosts=["c"]) == moved != first
    keys.promote_successors()
    promoted = keys.leaf("ca", "user", hosts=["c"])
    monkeypatch.setattr(time, "time", lambda: promoted.issued + 201)
    assert moved != promoted != keys.leaf("ca", "user", hosts=["c"])
