import json

import pytest

from hostplane.cloud import options
from hostplane.components import azure_cloud, external_cloud, plan
from hostplane.errors import InputError
from hostplane.kube.objects import Key
from hostplane.operator import preview
from hostplane.runtimes.pods.settings import Settings
from tests.arm import login
from tests.arm.simulator import SUBSCRIPTION, Simulator
from tests.platforms.support import CREDENTIALS, INFRA_ID, azure, cluster

ARM = Simulator()  # for its ids; it never serves
FOLDER = "/files/cloud-controller-manager"
PUBLIC = {
    "cloud": "AzurePublicCloud",
    "tenantId": "adfs",
    "useManagedIdentityExtension": True,
    "subscriptionId": SUBSCRIPTION,
    "aadClientId": "",
    "aadClientSecret": "",
    "resourceGroup": "rg",
    "location": "eastus",
    "vnetName": "vnet",
    "vnetResourceGroup": "rg",
    "subnetName": "nodes",
    "securityGroupName": "nsg",
    "securityGroupResourceGroup": "rg",
    "routeTableName": "",
    "cloudProviderBackoff": True,
    "cloudProviderBackoffDuration": 6,
    "useInstanceMetadata": True,
    "loadBalancerSku": "standard",
    "disableOutboundSNAT": True,
    "loadBalancerName": INFRA_ID,
}


def on_azure(secret=CREDENTIALS, **changes):
    return cluster({"Secret/azure": secret}, platform={"azure": azure(ARM, **changes)})


def manager(rendered, component=azure_cloud.COMPONENT):
    (workload,) = component.workloads(rendered)
    return workload


def test_cloud_conf_has_its_twenty_keys_in_order():
    rendered = on_azure(routeTableID=None)
    config_map = azure_cloud.COMPONENT.objects(rendered)[0]
    assert config_map["metadata"] == {"name": "azure-cloud-config", "namespace": "kube-system"}
    assert config_map["data"] == {"cloud.conf": json.dumps(PUBLIC, indent=2)}
    signed_in = {"aadClientId": login.CLIENT_ID, "aadClientSecret": login.CLIENT_SECRET}
    private = PUBLIC | signed_in | {"useManagedIdentityExtension": False, "useInstanceMetadata": False}
    assert manager(rendered).reloaded["cloud.conf"] == json.dumps(private, indent=2)


def test_credentials_are_in_files_alone():
    rendered = on_azure()
    planned = plan.make(rendered.record, rendered.site)
    outside = [(each.command_line(), each.env, each.shown) for each in planned.workloads]
    assert login.CLIENT_SECRET not in repr([planned.objects, outside])


def test_as_pods_the_config_is_a_config_map_and_a_secret():
    objects = preview.offline({Key("default", "demo"): on_azure().spec}, Settings())
    named = {each["kind"]: each for each in objects if each["metadata"]["name"] == "azure-cloud-config"}
    assert named.keys() == {"ConfigMap", "Secret"}
    assert all("cloud.conf" in each["data"] for each in named.values())


def test_new_credentials_restart_nothing():
    before = on_azure()
    fingerprints = [each.fingerprint() for each in plan.make(before.record, before.site).workloads]
    before.record.inputs = {"Secret/azure": CREDENTIALS | {"AZURE_CLIENT_SECRET": "rotated\r\n"}}
    assert [each.fingerprint() for each in plan.make(before.record, before.site).workloads] == fingerprints
    assert json.loads(manager(before).reloaded["cloud.conf"])["aadClientSecret"] == "rotated"


@pytest.mark.parametrize("table", [None, ARM.id("Microsoft.Network/routeTables", "rt", group="network")])
def test_it_routes_with_a_table_and_never_hands_out_ranges(table):
    rendered = on_azure(routeTableID=table)
    parsed, config = options.parse(manager(rendered).command_line()[1:]), manager(rendered).reloaded["cloud.conf"]
    assert (parsed.runs("route"), parsed.runs("node-ipam"), parsed.runs("cloud-node")) == (bool(table), False, True)
    assert json.loads(config).get("routeTableResourceGroup") == (table and "network")
    flags = {each.name: each.flags for each in plan.make(rendered.record, rendered.site).workloads}
    assert flags["kube-controller-manager"]["cloud-provider"] == "external"
    assert flags["kube-controller-manager"]["allocate-node-cidrs"] == "true"


@pytest.mark.parametrize("key", CREDENTIALS)
@pytest.mark.parametrize("blank", [False, True])
def test_a_missing_credential_is_named(key, blank):
    secret = {name: value for name, value in CREDENTIALS.items() if name != key} | ({key: "\n"} if blank else {})
    with pytest.raises(InputError, match=f"credentials: the Secret azure lacks {key}$"):
        on_azure(secret)


@pytest.mark.parametrize(
    ("field", "value", "says"),
    [
        ("vnetID", "vnet", "not an Azure resource id"),
        ("subnetID", azure(ARM)["vnetID"], "not of a Microsoft.Network/virtualNetworks/subnets"),
        ("subnetID", azure(ARM)["subnetID"].replace("/vnet/", "/other/"), "not in vnetID"),
        ("securityGroupID", azure(ARM)["securityGroupID"].replace("/rg/", "//"), "not an Azure resource id"),
        ("routeTableID", azure(ARM)["routeTableID"].replace(SUBSCRIPTION, "other"), "subscription other"),
        ("resourceManagerEndpoint", "https://user:password@arm.example.com", "must have the form"),
        ("resourceManagerEndpoint", "https://arm.example.com:port", "must have the form"),
        ("resourceManagerEndpoint", "https://169.254.0.1", "link-local"),
    ],
)
def test_a_malformed_field_is_named(field, value, says):
    with pytest.raises(InputError, match=f"spec.platform.azure.{field}.*{says}"):
        on_azure(**{field: value})


def external(secret, **more):
    platform = {"provider": "aws", "image": "vendor/ccm:1", "config": {"name": "c"}, "credentials": {"name": "s"}}
    inputs = {"ConfigMap/c": {"cloud.conf": "[Global]"}, "Secret/s": secret}
    return cluster(inputs, platform={"external": platform | more})


def test_a_vendors_manager_gets_its_config_and_credentials():
    workload = manager(external({"credentials": "[default]"}), external_cloud.COMPONENT)
    assert (workload.image, workload.program) == ("vendor/ccm:1", "")
    assert {f"--cloud-config={FOLDER}/cloud.conf", "--cloud-provider=aws"} < set(workload.command_line())
    assert (workload.files["cloud.conf"], workload.files["credentials"]) == ("[Global]", "[default]")
    assert workload.env == {"AWS_SHARED_CREDENTIALS_FILE": f"{FOLDER}/credentials", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.mark.parametrize(
    ("secret", "says"),
    [({}, "lacks the key credentials"), ({"credentials": "", "kubeconfig": ""}, "has the key kubeconfig")],
)
def test_a_vendors_files_are_checked(secret, says):
    with pytest.raises(InputError, match=f"external.credentials: the Secret s {says}"):
        external(secret)
