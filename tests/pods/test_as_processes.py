"""OIDC, audit logging and `diff` work on either runtime. Processes need no root."""

import json
from dataclasses import replace

import pytest

from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client
from tests.pods import issuer as oidc
from tests.support.command import manifest
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
async def issuer():
    async with oidc.serving() as started:
        yield started


@pytest.fixture(scope="module")
def spec(issuer):
    sign_in = {"issuerURL": issuer.url, "clientID": oidc.AUDIENCE, "ca": issuer.ca, "groupsClaim": "teams"}
    rules = [{"level": "RequestResponse", "resources": [{"group": "", "resources": ["secrets", "namespaces"]}]}]
    return {"oidc": sign_in | {"groupsPrefix": ""}, "audit": {"rules": rules}}


@pytest.fixture(scope="module")
async def name(hostplane, spec):
    async with hostplane.cluster(**spec) as made:
        yield made


@pytest.fixture(scope="module")
async def who_is(hostplane, name, issuer):
    admin = await hostplane.config(name)

    async def ask(token):
        async with Client(replace(admin, certificate="", key="", token=token)) as client:
            review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        return review["status"]["userInfo"]

    await eventually(lambda: ask(issuer.token(sub="first")))  # the API server reads the issuer's keys in the background
    return ask


async def test_a_token_signs_its_user_in(issuer, who_is):
    user = await who_is(issuer.token(sub="ada", teams=["builders"]))
    assert (user["username"], user["groups"]) == ("oidc:ada", ["builders", "system:authenticated"])


@pytest.mark.parametrize("claims", [{"aud": "other"}, {"exp": 1}, {"teams": ["system:masters"]}], ids=str)
async def test_other_tokens_are_refused(issuer, who_is, claims):
    with pytest.raises(ApiError) as refusal:
        await who_is(issuer.token(sub="ada", **claims))
    assert refusal.value.status == 401


async def test_the_audit_log_tells_who_did_what_but_never_a_secret(hostplane, name, issuer, who_is):
    await who_is(issuer.token(sub="grace"))
    async with hostplane.client(name) as admin:
        await admin.create(kinds.SECRET.new("password", "default", stringData={"value": "swordfish"}))
        await admin.create(kinds.NAMESPACE.new("audited"))

    async def log():
        text = await hostplane("logs", name, "kube-apiserver")
        return '"audited"' in text and text

    text = await eventually(log)
    events = [json.loads(line) for line in text.splitlines() if line.startswith('{"kind":"Event"')]
    created = {each["objectRef"]["resource"]: each for each in events if each["verb"] == "create"}
    assert created["namespaces"]["requestObject"]["metadata"]["name"] == "audited"
    assert (created["secrets"]["level"], created["secrets"]["objectRef"]["name"]) == ("Metadata", "password")
    assert "swordfish" not in text
    assert "c3dvcmRmaXNo" not in text
    users = {each["user"].get("username") for each in events}
    assert {"admin", "oidc:grace"} <= users
    assert not users & {"system:kube-controller-manager", "system:kube-scheduler", "hostplane:operator"}


async def test_diff_tells_what_then_restarts_and_shows_no_key(hostplane, name, spec, issuer):
    async def pids():
        return {program: state.pid for program, state in (await hostplane.programs(name)).items()}

    assert await hostplane("diff", "--exit-code", "-f-", stdin=manifest(name, **spec)) == f"{name}: no changes\n"
    changed = spec | {"serviceCA": issuer.ca, "components": {"kube-scheduler": {"extraArgs": {"v": 2}}}}
    before = await pids()
    result = await hostplane.attempt("diff", "--exit-code", "-f-", stdin=manifest(name, **changed))
    assert result.status == 1
    assert result.out.endswith(f"{name}: restarts kube-controller-manager, kube-scheduler\n")
    assert "+service-ca.crt: (changed)" in result.out
    assert "--v=2" in result.out
    assert "PRIVATE KEY" not in result.out
    assert await pids() == before
    await hostplane.apply(name, **changed)
    restarted = {program for program, pid in (await pids()).items() if pid != before[program]}
    assert restarted == {"kube-controller-manager", "kube-scheduler"}


async def test_diff_starts_nothing_in_an_empty_home(own_home):
    shown = await own_home("diff", "-f-", stdin=manifest("new"))
    assert shown.endswith("new: starts etcd, kube-apiserver, kube-controller-manager, kube-scheduler\n")
    assert "PRIVATE KEY" not in shown
    assert not (own_home.home / "kubeconfig").exists()
