"""What spec.platform.azure and its credentials mean, as cloud.conf."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from hostplane.api.platforms import Azure
from hostplane.azure import config, resource_types
from hostplane.azure.ids import ResourceId, same_id
from hostplane.components.record import Record
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.pki.certificates import clean_bundle

_PATH = "spec.platform.azure"
_CREDENTIAL_KEYS = ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET")


class _Credentials(NamedTuple):
    tenant: str
    client: str
    secret: str


def platform(record: Record) -> Azure:
    assert record.spec.platform.azure
    return record.spec.platform.azure


def check(record: Record) -> None:
    azure = platform(record)
    _check_endpoint(azure)
    authorities(azure)
    config.from_dict(private(record), _PATH)


def public(record: Record) -> Object:
    """For programs on the workers, which sign in as their VM. The first 20 keys are always there, in this order."""
    azure = platform(record)
    vnet = _resource(azure, "vnetID", azure.vnet_id, resource_types.VNET)
    subnet = _resource(azure, "subnetID", azure.subnet_id, resource_types.SUBNET)
    group = _resource(azure, "securityGroupID", azure.security_group_id, resource_types.SECURITY_GROUP)
    table = None
    if azure.route_table_id:
        table = _resource(azure, "routeTableID", azure.route_table_id, resource_types.ROUTE_TABLE)
    if subnet.parent != vnet:
        raise InputError(f"{_PATH}.subnetID: the subnet is in {subnet.parent}, not in vnetID {vnet}")
    when_needed = {
        "routeTableResourceGroup": table and not same_id(table.group, azure.resource_group) and table.group,
        "resourceManagerEndpoint": azure.resource_manager_endpoint,
        "disableAzureStackCloud": azure.cloud == "AzureStackCloud",
    }
    return {
        "cloud": azure.cloud,
        "tenantId": _credentials(record).tenant,
        "useManagedIdentityExtension": True,
        "subscriptionId": azure.subscription_id,
        "aadClientId": "",
        "aadClientSecret": "",
        "resourceGroup": azure.resource_group,
        "location": azure.location,
        "vnetName": vnet.name,
        "vnetResourceGroup": vnet.group,
        "subnetName": subnet.name,
        "securityGroupName": group.name,
        "securityGroupResourceGroup": group.group,
        "routeTableName": table.name if table else "",
        "cloudProviderBackoff": True,
        "cloudProviderBackoffDuration": 6,
        "useInstanceMetadata": True,
        "loadBalancerSku": "standard",
        "disableOutboundSNAT": True,
        "loadBalancerName": record.infra_id,
    } | {key: value for key, value in when_needed.items() if value}


def private(record: Record) -> Object:
    """For the control plane, whose host's identity and metadata are not this cluster's."""
    credentials = _credentials(record)
    return public(record) | {
        "useManagedIdentityExtension": False,
        "aadClientId": credentials.client,
        "aadClientSecret": credentials.secret,
        "useInstanceMetadata": False,
    }


def authorities(azure: Azure) -> str:
    """Empty for the system's."""
    return clean_bundle(azure.resource_manager_ca, f"{_PATH}.resourceManagerCA") if azure.resource_manager_ca else ""


def _credentials(record: Record) -> _Credentials:
    name = platform(record).credentials.name
    held = record.input(kinds.SECRET, name)
    # A value that came from a file or from `echo` ends in a newline.
    values = {key: held[key].strip() if key in held else "" for key in _CREDENTIAL_KEYS}
    if missing := [key for key, value in values.items() if not value]:
        raise InputError(f"{_PATH}.credentials: the Secret {name} lacks {' and '.join(missing)}")
    return _Credentials(*values.values())


def _resource(azure: Azure, field: str, text: str, type_: str) -> ResourceId:
    try:
        parsed = ResourceId.parse(text, type_)
    except InputError as error:
        raise InputError(f"{_PATH}.{field}: {error}") from None
    if not same_id(parsed.subscription, azure.subscription_id):
        raise InputError(f"{_PATH}.{field}: it is in the subscription {parsed.subscription}, not in subscriptionID")
    return parsed


def _check_endpoint(azure: Azure) -> None:
    """Only the cluster's own programs ever call it, and as pods they are kept from private networks."""
    field = f"{_PATH}.resourceManagerEndpoint"
    if not azure.resource_manager_endpoint:
        if azure.cloud == "AzureStackCloud":
            raise InputError(f"{field} is needed for AzureStackCloud")
        if azure.resource_manager_ca:
            raise InputError(f"{field} is needed with resourceManagerCA")
        return
    try:
        url = urlsplit(azure.resource_manager_endpoint)
        plain = url.hostname and url.port != 0 and "@" not in url.netloc and not url.query and not url.fragment
    except ValueError:
        plain = False
    if not plain:
        raise InputError(f"{field} must have the form https://HOST[:PORT][/PATH]")
    try:
        address = ipaddress.ip_address(url.hostname or "")
    except ValueError:
        return
    if address.is_link_local:
        raise InputError(f"{field}: {address} is a link-local address, where a host's metadata service lives")
