import json

import pytest

from hostplane.azure import config
from hostplane.errors import InputError

BASE = {"subscriptionId": "s", "resourceGroup": "rg", "location": "eastus", "aadClientSecret": "hunter2"}


def parse(environ=None, **keys):
    return config.parse(json.dumps(BASE | keys, indent="\t").encode(), "cloud.conf", environ)


def test_defaults_also_replace_empty_values():
    parsed = parse(vmType="", vnetResourceGroup=None, clusterServiceSharedLoadBalancerHealthProbePort=0)
    assert parsed == parse()
    assert (parsed.vm_type, parsed.vnet_resource_group) == ("vmss", "rg")
    assert (parsed.exclude_master_from_standard_lb, parsed.node_ip_pools) == (True, False)
    assert not parse(excludeMasterFromStandardLB=False).exclude_master_from_standard_lb


def test_yaml_as_users_save_it_with_keys_and_choices_in_any_case():
    text = "\ufeff# ours\r\nsubscriptionID: s\r\nresourcegroup: rg\r\nlocation: eastus\r\naadClientSecret: hunter2\r\n"
    assert config.parse(f"{text}loadBalancerSku: Standard\r\n".encode(), "cloud.conf") == parse()
    assert parse(loadBalancerBackendPoolConfigurationType="nodeIP").node_ip_pools


def test_only_the_given_environment_overrides(monkeypatch):
    monkeypatch.setenv("AZURE_CLIENT_SECRET", "ambient")
    assert parse().aad_client_secret == "hunter2"
    assert parse({"AZURE_CLIENT_SECRET": "given"}).aad_client_secret == "given"


def test_network_ids():
    parsed = parse(vnetName="v", vnetResourceGroup="net", networkResourceSubscriptionID="n")
    assert str(parsed.vnet_id) == "/subscriptions/n/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/v"
    with pytest.raises(InputError, match="routeTableName"):
        _ = parsed.route_table_id


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("multipleStandardLoadBalancerConfigurations", [{"name": "a"}]),
        ("privateLinkServiceResourceGroup", "other"),
        ("networkResourceTenantID", "other"),
        ("loadBalancerSku", "basic"),
        ("cloud", "AzureStackCloud"),
        ("vmType", "mainframe"),
        ("location", ""),
        ("vnetName", "../other"),
        ("useInstanceMetadata", "yes"),
        ("aadClientSecret", ["hunter2"]),
    ],
)
def test_refusals_name_the_key_and_no_secret(key, value):
    with pytest.raises(InputError, match=key) as caught:
        parse(**{key: value})
    assert "hunter2" not in str(caught.value)


def test_keys_that_upstream_ignores_only_warn(caplog):
    unused = {"multipleStandardLoadBalancerConfigurations": [], "cloudProviderBackoff": True, "nsgCacheTTLInSeconds": 1}
    ignored = {"cloudProviderRateLimit": True, "primaryScaleSetName": "a"}
    assert parse(**ignored, **unused, **{"aadClientSecret:hunter2": None}) == parse()
    assert caplog.messages == [f"cloud.conf: {key} has no effect" for key in (*ignored, "a malformed key")]


def test_the_rule_count_is_read_and_warned_of(caplog):
    assert parse(maximumLoadBalancerRuleCount=251) != parse()
    assert caplog.messages == ["cloud.conf: maximumLoadBalancerRuleCount has no effect"]


def test_a_parked_config_needs_nothing_else():
    assert config.parse(b"disableCloudProvider: true", "cloud.conf").disable_cloud_provider


def test_secrets_are_not_shown():
    assert "hunter2" not in f"{parse(aadClientCertPassword='hunter2')!r} {parse()}"
