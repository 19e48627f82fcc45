"""Finding the endpoints and logging in."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from hostplane.azure import clouds, credentials
from hostplane.azure.config import CloudConfig
from hostplane.errors import InputError
from tests.arm import tls
from tests.arm.login import CLIENT_ID, TENANT
from tests.arm.simulator import Simulator
from tests.azure.support import NSG, connect, failure


async def works(arm, environ=None, **keys):
    async with await connect(arm, environ, **keys) as client:
        return (await client.get(NSG))["name"] == "nsg"


@pytest.mark.parametrize("tenant", ["adfs", TENANT])
async def test_a_client_secret_and_its_rotation(arm, tenant):
    assert await works(arm, tenantId=tenant)
    arm.login.secrets[CLIENT_ID] = "new"
    error = await failure(connect(arm, tenantId=tenant))
    assert (error.denied, error.transient) == (True, False)
    assert "AADSTS7000215" in str(error)
    assert await works(arm, {"AZURE_CLIENT_SECRET": "new"}, tenantId=tenant)


@pytest.mark.parametrize("password", ["", "hunter2"])
async def test_a_certificate(arm, tmp_path, password):
    key = rsa.generate_private_key(65537, 2048)
    arm.login.certificates[CLIENT_ID] = certificate = tls.certificate("client", key)
    path = tmp_path / "client"
    if password:
        encryption = serialization.BestAvailableEncryption(password.encode())
        path.write_bytes(pkcs12.serialize_key_and_certificates(None, key, certificate, None, encryption))
    else:
        path.write_bytes(tls.pem(certificate, key))
    assert await works(arm, aadClientSecret="", aadClientCertPath=str(path), aadClientCertPassword=password)
    path.write_text("not a certificate")
    with pytest.raises(InputError, match="credential cannot be used"):
        await connect(arm, aadClientSecret="", aadClientCertPath=str(path))


async def test_workload_identity_wins_and_reads_its_file_again(arm, tmp_path):
    (path := tmp_path / "token").write_text("first")
    arm.login.federated_tokens[CLIENT_ID], arm.login.secrets = "first", {}
    async with await connect(arm, {"AZURE_FEDERATED_TOKEN_FILE": str(path)}, tenantId=TENANT) as client:
        path.write_text("second")
        arm.login.federated_tokens[CLIENT_ID] = "second"
        arm.login.revoke_tokens()
        await client.get(NSG)
    assert arm.login.attempts == [(CLIENT_ID, True)] * 2


@pytest.mark.parametrize("identity", ["", "some-client", "/subscriptions/s/resourceGroups/g/providers/p/t/n"])
async def test_managed_identity(arm, monkeypatch, identity):
    for variable, value in arm.login.managed_identity_environ().items():
        monkeypatch.setenv(variable, value)
    arm.login.managed_identities = {identity}
    assert await works(arm, useManagedIdentityExtension=True, userAssignedIdentityID=identity)
    assert arm.login.attempts == [(identity, True)]


async def test_the_process_environment_lends_no_credential(arm, monkeypatch):
    monkeypatch.setenv("AZURE_CLIENT_ID", CLIENT_ID)
    with pytest.raises(InputError, match="aadClientId"):
        await connect(arm, aadClientId="", useFederatedWorkloadIdentityExtension=True)
    with pytest.raises(InputError, match="aadClientSecret"):
        await connect(arm, aadClientSecret="")
    assert not arm.login.attempts


async def test_a_crowd_logs_in_again_once(arm, client):
    arm.login.revoke_tokens()
    await asyncio.gather(*(client.get(NSG) for _ in range(20)))
    assert len(arm.login.attempts) == 2


async def test_a_token_is_renewed_early_and_kept_while_that_fails(arm, client, monkeypatch):
    def pass_time(seconds):
        monkeypatch.setattr(credentials, "time", SimpleNamespace(time=lambda: time.time() + seconds))

    arm.login.secrets.clear()
    pass_time(arm.login.token_lifetime - 200)
    await client.get(NSG)
    await client.get(NSG)
    assert arm.login.attempts == [(CLIENT_ID, True), (CLIENT_ID, False)]
    pass_time(arm.login.token_lifetime + 1)
    assert (await failure(client.get(NSG))).denied


async def test_an_unknown_ca_is_not_trusted(arm):
    async with Simulator() as other:
        assert "CERTIFICATE_VERIFY_FAILED" in str(await failure(connect(arm, other.environ)))


async def test_endpoints_from_a_file(arm, tmp_path):
    endpoints = dict.fromkeys(("resourceManagerEndpoint", "activeDirectoryEndpoint", "tokenAudience"), arm.url)
    (path := tmp_path / "cloud.json").write_text(json.dumps(endpoints))
    keys = {"cloud": "AzureStackCloud", "disableAzureStackCloud": True, "resourceManagerEndpoint": ""}
    assert await works(arm, {"AZURE_ENVIRONMENT_FILEPATH": str(path)}, **keys)
    async with Simulator() as gone:
        path.write_text(json.dumps(endpoints | {"activeDirectoryEndpoint": gone.url}))
    assert (await failure(connect(arm, {"AZURE_ENVIRONMENT_FILEPATH": str(path)}, **keys))).transient


@pytest.mark.parametrize(
    ("cloud", "host"),
    [("", "azure.com"), ("azurechinacloud", "chinacloudapi.cn"), ("AzureUSGovernmentCloud", "usgovcloudapi.net")],
)
async def test_well_known_clouds(cloud, host):
    assert (await clouds.resolve(CloudConfig(cloud=cloud), {}, None)).resource_manager == f"https://management.{host}"


@pytest.mark.parametrize(
    ("keys", "metadata", "cause"),
    [
        ({"cloud": "AzureMoonCloud"}, None, "AzureMoonCloud"),
        ({"cloud": "AzureStackCloud"}, None, "AZURE_ENVIRONMENT_FILEPATH"),
        ({"resource_manager_endpoint": "http://arm.invalid"}, None, "https://"),
        (
            {"resource_manager_endpoint": "https://arm.invalid", "cloud": "AzurePublicCloud"},
            [{"name": "x"}],
            "no cloud",
        ),
        ({"resource_manager_endpoint": "https://arm.invalid"}, [{"authentication": {"audiences": ["a"]}}], "login"),
        ({"resource_manager_endpoint": "https://arm.invalid"}, {}, "not a list"),
    ],
)
async def test_nothing_falls_back_to_the_public_cloud(keys, metadata, cause):
    async def fetch(url):
        return metadata

    with pytest.raises(InputError, match=cause):
        await clouds.resolve(CloudConfig(**keys), {}, fetch)
