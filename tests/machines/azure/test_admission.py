import math
from unittest import mock

import pytest

from hostplane.errors import InputError
from hostplane.kube import kinds
from tests.machines.azure.support import join, machine, opened
from tests.platforms.support import change_subnet, made

TRUSTED = {"securityType": "TrustedLaunch"}
REFUSED = [
    ({"vmsize": "x"}, "unknown field `vmsize`"),
    ({"vmSize": "Standard_Z9"}, "vmSize: Standard_Z9 is not offered"),
    ({"vmSize": "a'b"}, "vmSize has characters"),
    ({"vmSize": {"secretKeyRef": {"name": "s", "key": "k"}}}, "vmSize.secretKeyRef: missing .*namespace"),
    ({"resourceGroup": "other"}, "resourceGroup must be the cluster's, rg"),
    ({"subscriptionID": "other"}, "subscriptionID must be the cluster's"),
    ({"location": "westeurope"}, "location must be the cluster's"),
    ({"vnetName": "other"}, "vnetName must be the cluster's"),
    ({"subnetName": "absent"}, "no subnet absent"),
    ({"subnetName": "../ilb"}, "cannot be a name"),
    ({"subnetName": "ilb"}, "associate the subnet with"),
    ({"clientID": "someone"}, "both clientID and clientSecret"),
    ({"clientID": "someone", "clientSecret": "wrong"}, "LoginFailed"),
    ({"zones": ["4"]}, "zones: .* zone 4"),
    ({"zones": ["1"], "availabilitySet": "set"}, "both zones and an availabilitySet"),
    ({"assignPublicIP": True, "publicIPSKU": "Basic"}, "publicIPSKU must be Standard"),
    ({"assignPublicIP": "perhaps"}, "assignPublicIP"),
    ({"vmSize": "Standard_F2", "osDiskSize": 30, "osDiskSKU": "Premium_LRS"}, "osDiskSKU: .* premium disks"),
    ({"osDiskSKU": "UltraSSD_LRS"}, "osDiskSKU"),
    ({"dataDiskSize": 30, "dataDiskSKU": "UltraSSD_LRS"}, "dataDiskSKU: .* ultra disks"),
    ({"vmSize": "Standard_B2s", "enableAcceleratedNetworking": True}, "accelerated networking"),
    ({"vmSize": "Standard_F2", "securityProfile": TRUSTED}, "generation 2"),
    ({"securityProfile": {"securityType": "Standard", "vTpmEnabled": True}}, "need the securityType TrustedLaunch"),
    ({"tags": {"machine-uid": "another's"}}, "tags: 'machine-uid'"),
    ({"value": {"operatingSystem": "rhel"}}, "'rhel' is not supported"),
    ({"value": {"operatingSystem": "flatcar"}}, "flatcar has no default image"),
    ({"value": {"network": {"ipFamily": "IPv6"}}}, "IPv6 alone"),
    ({"value": {"network": {"ipFamily": "IPv4+IPv6"}}}, "subnet has no IPv6 range"),
    ({"value": {"network": {"cidr": "10.0.0.4/24"}}}, "network: unknown field `cidr`"),
    ({"value": {"overwriteCloudConfig": "x"}}, "overwriteCloudConfig"),
]


async def admit(provider, **fields):
    return await provider.admit(machine(**fields).config, "1.34.3")


async def test_what_would_not_work_is_refused_by_name(arm, provider):
    for fields, says in REFUSED:
        with pytest.raises(InputError, match=says):
            await admit(provider, **fields)
    assert not arm.log.writes


async def test_defaults_are_written_once(provider):
    admitted = await admit(provider, value={"operatingSystem": ""})
    assert (admitted.operating_system, admitted.cloud_provider_spec) == ("ubuntu", {"vmSize": "Standard_D2s_v5"})
    assert await provider.admit(admitted, "1.34.3") == admitted


async def test_an_outage_refuses_nothing(arm, provider):
    arm.fail(status=503, times=math.inf, retry_after=1000)
    assert await admit(provider)


async def test_an_endpoint_that_azure_cannot_reach_is_refused(arm, tmp_path):
    hosts = ["127.0.0.1", "[::1]", "localhost", "kube-apiserver", "kube-apiserver.ns.svc", "a.b.svc.cluster.local."]
    cases = [{"server": ""}, {"expose": {"type": "ClusterIP"}}, *({"server": f"https://{h}:6443"} for h in hosts)]
    for case in cases:
        async with opened(arm, tmp_path, **case) as provider:
            with pytest.raises(InputError, match="could not reach this cluster"):
                await admit(provider)
            with pytest.raises(InputError, match="could not reach this cluster"):
                await provider.create(machine(), join())
    assert not made(arm)


async def test_without_routes_the_user_must_bring_a_network(arm, tmp_path):
    change_subnet(arm, routeTable=None)
    async with opened(arm, tmp_path, platform={"routeTableID": None}) as provider:
        with pytest.raises(InputError, match="give the HostedControlPlane a routeTableID"):
            await admit(provider)
    async with opened(arm, tmp_path, platform={"routeTableID": None}, addons={"podNetwork": {"enabled": False}}) as own:
        instance = await own.create(machine(), join())
    assert b"bridge.template" not in arm.custom_data(instance.provider_id.removeprefix("azure://"))


async def test_references_are_read_from_the_cluster_and_secrets_never_shown(arm, tmp_path, api):
    def ref(kind, key):
        return {kind: {"namespace": "kube-system", "name": "azure-machines", "key": key}}

    arm.login.secrets["own"] = "own-secret"
    secret = {"id": "own", "secret": "own-secret\n", "private": "Hunter2"}
    await api.create(kinds.SECRET.new("azure-machines", "kube-system", stringData=secret))
    await api.create(kinds.CONFIG_MAP.new("azure-machines", "kube-system", data={"public": "true"}))
    worker = machine(
        clientID=ref("secretKeyRef", "id"),
        clientSecret=ref("secretKeyRef", "secret"),
        assignPublicIP=ref("configMapKeyRef", "public"),
        vmSize={"value": "Standard_B2s"},
    )
    async with opened(arm, tmp_path, api) as provider:
        instance = await provider.create(worker, join())
        assert [each.type for each in instance.addresses] == ["InternalIP", "ExternalIP"]
        assert arm.login.attempts == [("own", True)]
        with pytest.raises(InputError, match="vmSize: <hidden> is not offered"):
            await admit(provider, vmSize=ref("secretKeyRef", "private"))
        with pytest.raises(InputError, match="clientID: the Secret kube-system/azure-machines has no key absent"):
            await admit(provider, clientID=ref("secretKeyRef", "absent"))

        await api.delete(kinds.SECRET, "azure-machines", "kube-system")
        await provider.delete(worker)
    assert not made(arm)


async def test_the_fields_of_machine_controllers_example_make_a_vm(arm, tmp_path, api):
    cloud = arm.cloud_config()
    keys = {
        "tenantID": cloud["tenantId"],
        "clientID": cloud["aadClientId"],
        "clientSecret": cloud["aadClientSecret"],
        "subscriptionID": cloud["subscriptionId"],
    }
    await api.create(kinds.SECRET.new("example", "kube-system", stringData=keys))
    worker = machine(
        value={"operatingSystem": "flatcar", "operatingSystemSpec": {"rhsmOfflineToken": "unused"}},
        **{key: {"secretKeyRef": {"namespace": "kube-system", "name": "example", "key": key}} for key in keys},
        **{key: cloud[key] for key in ("location", "resourceGroup", "vnetName", "subnetName", "securityGroupName")},
        vnetResourceGroup=cloud["resourceGroup"],
        routeTableName="any",
        vmSize="Standard_F2s_v2",
        osDiskSize=30,
        dataDiskSize=30,
        imageID="image",
        assignPublicIP=False,
        zones=["1"],
    )
    async with opened(arm, tmp_path, api) as provider:
        with mock.patch.object(api, "get", wraps=api.get) as get:
            assert await provider.admit(worker.config, "1.34.3") == worker.config
        assert get.call_count == 1
        await provider.create(worker, join())
    assert "virtualMachines/worker" in made(arm)
