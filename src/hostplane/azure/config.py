"""cloud.conf, with the keys and defaults of cloud-provider-azure."""

import logging
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from hostplane import documents
from hostplane.azure import resource_types
from hostplane.azure.ids import ResourceId, same_id, url_path
from hostplane.errors import InputError

log = logging.getLogger(__name__)

_Count = Annotated[int, Meta(ge=0)]
_SECRETS = {"aad_client_secret", "aad_client_cert_password"}


class CloudConfig(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Where a cluster's Azure resources are, and who may change them. `parse` fills in every resource group."""

    cloud: str = ""  # empty means the public cloud, or the first that `resource_manager_endpoint` describes
    resource_manager_endpoint: str = ""
    disable_azure_stack_cloud: bool = False
    user_agent: str = ""
    disable_cloud_provider: bool = False

    tenant_id: str = ""
    aad_client_id: str = ""
    aad_client_secret: str = ""
    aad_client_cert_path: str = ""
    aad_client_cert_password: str = ""
    use_federated_workload_identity_extension: bool = False
    aad_federated_token_file: str = ""
    use_managed_identity_extension: bool = False
    user_assigned_identity_id: str = field(default="", name="userAssignedIdentityID")

    subscription_id: str = ""
    network_resource_subscription_id: str = field(default="", name="networkResourceSubscriptionID")
    network_resource_tenant_id: str = field(default="", name="networkResourceTenantID")
    resource_group: str = ""
    location: str = ""
    vnet_name: str = ""
    vnet_resource_group: str = ""
    subnet_name: str = ""
    security_group_name: str = ""
    security_group_resource_group: str = ""
    route_table_name: str = ""
    route_table_resource_group: str = ""

    vm_type: Literal["vmss", "standard", "vmssflex"] = "vmss"
    use_instance_metadata: bool = False
    put_vmss_vm_batch_size: _Count = field(default=0, name="putVMSSVMBatchSize")
    node_instance_not_found_grace_period_in_seconds: _Count = 0

    load_balancer_sku: Literal["standard"] = "standard"
    load_balancer_name: str = ""
    load_balancer_resource_group: str = ""
    load_balancer_backend_pool_configuration_type: Literal["nodeipconfiguration", "nodeip"] = "nodeipconfiguration"
    pre_configured_backend_pool_load_balancer_types: Literal["", "internal", "external", "all"] = ""
    exclude_master_from_standard_lb: bool = field(default=True, name="excludeMasterFromStandardLB")
    disable_outbound_snat: bool = field(default=False, name="disableOutboundSNAT")
    maximum_load_balancer_rule_count: _Count = 250  # upstream heeds it only when it chooses among load balancers
    cluster_service_load_balancer_health_probe_mode: Literal["servicenodeport", "shared"] = "servicenodeport"
    cluster_service_shared_load_balancer_health_probe_port: Annotated[int, Meta(ge=1, le=65535)] = 10256
    cluster_service_shared_load_balancer_health_probe_path: str = "/healthz"
    tags: str = ""
    tags_map: dict[str, str] = {}
    system_tags: str = ""

    @property
    def node_ip_pools(self) -> bool:
        return self.load_balancer_backend_pool_configuration_type == "nodeip"

    def network_id(self, group: str, type: str, *names: str) -> ResourceId:
        """The id of a network resource, which may be in a subscription of its own."""
        subscription = self.network_resource_subscription_id or self.subscription_id
        return ResourceId(subscription, group or self.resource_group, type, names)

    @property
    def vnet_id(self) -> ResourceId:
        return self._named("vnetName", self.vnet_resource_group, resource_types.VNET, self.vnet_name)

    @property
    def security_group_id(self) -> ResourceId:
        group = self.security_group_resource_group
        return self._named("securityGroupName", group, resource_types.SECURITY_GROUP, self.security_group_name)

    @property
    def route_table_id(self) -> ResourceId:
        group = self.route_table_resource_group
        return self._named("routeTableName", group, resource_types.ROUTE_TABLE, self.route_table_name)

    def _named(self, key: str, group: str, type: str, name: str) -> ResourceId:
        if not name:
            raise InputError(f"the cloud config has no {key}")
        return self.network_id(group, type, name)

    def __rich_repr__(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        for name in self.__struct_fields__:
            if value := getattr(self, name):
                yield name, "<hidden>" if name in _SECRETS else value

    def __repr__(self) -> str:
        return f"CloudConfig({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"


# Go reads JSON keys without regard to case, so these tables are in lower case.
_KEYS = {key.lower(): key for key in CloudConfig.__struct_encode_fields__}
_REFUSED = {
    "aadmsidataplaneidentitypath": "data-plane identities",
    "auxiliarytokenprovider": "tokens from a key vault",
    "enableiptagmutationforexistingpublicip": "changes to the IP tags of a public IP",
    "enablemigratetoipbasedbackendpoolapi": "calls to the backend pool migration API",
    "extendedlocationname": "edge zones",
    "extendedlocationtype": "edge zones",
    "multiplestandardloadbalancerconfigurations": "multiple standard load balancers",
    "privatelinkserviceresourcegroup": "Private Link services",
}
# These tune timers and caches that we do not have. Any value gives the same resources.
_TUNING_PREFIXES = (
    "cloudproviderbackoff",
    "disableapicallcache",
    "enableminimumretryafter",
    "listvmssvirtualmachineswithoutinstanceview",
    "loadbalancerbackendpoolupdateinterval",
    "routeupdate",
)
_CHOICES = (
    "vmType",
    "loadBalancerSku",
    "loadBalancerBackendPoolConfigurationType",
    "preConfiguredBackendPoolLoadBalancerTypes",
    "clusterServiceLoadBalancerHealthProbeMode",
)
_GROUPS = ("vnetResourceGroup", "securityGroupResourceGroup", "routeTableResourceGroup", "loadBalancerResourceGroup")
_REQUIRED = ("subscriptionId", "resourceGroup", "location")
_NAMES = (*_REQUIRED, *_GROUPS, "vnetName", "subnetName", "securityGroupName", "routeTableName", "loadBalancerName")
_OVERRIDES = {
    "AZURE_TENANT_ID": "tenantId",
    "AZURE_CLIENT_ID": "aadClientId",
    "AZURE_CLIENT_SECRET": "aadClientSecret",
    "AZURE_FEDERATED_TOKEN_FILE": "aadFederatedTokenFile",
}


def parse(data: bytes, source: str, environ: Mapping[str, str] | None = None) -> CloudConfig:
    """Read a cloud.conf in JSON or YAML. Credentials in `environ` win over the file's; `os.environ` is never read."""
    return from_dict(documents.load_one(data, source), source, environ)


def from_dict(document: Mapping[str, Any], source: str, environ: Mapping[str, str] | None = None) -> CloudConfig:
    values, problems = _sort_keys(document, source)
    _override(values, environ or {})
    _normalise(values)
    try:
        config = msgspec.convert(values, CloudConfig)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {'; '.join([*problems, str(error)])}") from None
    if not config.disable_cloud_provider:
        problems += _problems(config, values)
    if problems:
        raise InputError(f"{source}: {'; '.join(problems)}")
    if "maximumLoadBalancerRuleCount" in values:
        log.warning("%s: maximumLoadBalancerRuleCount has no effect", source)
    return config


def _sort_keys(document: Mapping[str, Any], source: str) -> tuple[dict[str, Any], list[str]]:
    values, problems = {}, []
    for key, value in document.items():
        folded = str(key).lower()
        if folded in _KEYS:
            # To upstream, an empty string or a zero asks for the default.
            if value or value is False:
                values[_KEYS[folded]] = value
        elif folded in _REFUSED:
            if value:
                problems.append(f"{key} is set, but {_REFUSED[folded]} are not supported")
        elif not folded.startswith(_TUNING_PREFIXES) and not folded.endswith("cachettlinseconds"):
            # A missing space after a colon can turn a secret into part of a key.
            log.warning("%s: %s has no effect", source, key if folded.isalnum() else "a malformed key")
    return values, problems


def _override(values: dict[str, Any], environ: Mapping[str, str]) -> None:
    values.update({key: environ[variable] for variable, key in _OVERRIDES.items() if environ.get(variable)})
    if environ.get("AZURE_FEDERATED_TOKEN_FILE"):
        values["useFederatedWorkloadIdentityExtension"] = True


def _normalise(values: dict[str, Any]) -> None:
    for key in _CHOICES:
        if isinstance(values.get(key), str):
            values[key] = values[key].lower()
    if values.get("loadBalancerBackendPoolConfigurationType") == "podip":  # upstream takes this for the default
        del values["loadBalancerBackendPoolConfigurationType"]
    for key in _GROUPS:
        values.setdefault(key, values.get("resourceGroup", ""))


def _problems(config: CloudConfig, values: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"{key} is missing" for key in _REQUIRED if key not in values)
    for key in filter(values.get, _NAMES):
        try:
            url_path(values[key])
        except InputError as error:
            yield f"{key}: {error}"
    if config.network_resource_tenant_id and not same_id(config.network_resource_tenant_id, config.tenant_id):
        yield "networkResourceTenantID is set, but network resources in another tenant are not supported"
    if same_id(config.cloud, "AzureStackCloud") and not config.disable_azure_stack_cloud:
        yield "cloud AzureStackCloud needs disableAzureStackCloud: true, as Azure Stack's older API is not supported"
