"""Why a VM made from a spec would not work, found before anything is made."""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import urlsplit

from hostplane.api.machines import ProviderConfig
from hostplane.api.model import Model, read
from hostplane.azure.client import Resource
from hostplane.azure.config import CloudConfig
from hostplane.azure.ids import same_id
from hostplane.components.azure_cloud import Network
from hostplane.components.machine_settings import Settings
from hostplane.errors import InputError
from hostplane.kube.objects import dig
from hostplane.machines.azure import resources
from hostplane.machines.azure.resources import Size
from hostplane.machines.azure.spec import PATH, Spec

_TAG = re.compile(r"[^<>%&\\?/]{1,512}")
_ONLY_INSIDE = (".localhost", ".svc", ".cluster.local")


class _Network(Model, frozen=True):
    """Azure hands out addresses and name servers, so the fields for static ones are unknown here."""

    ip_family: Literal["", "IPv4", "IPv6", "IPv4+IPv6", "IPv6+IPv4"] = ""


@dataclass(frozen=True)
class Subnet:
    families: frozenset[str]
    route_table: str
    has_way_out: bool
    """Through a NAT gateway or a default route."""

    @classmethod
    def of(cls, subnet: Resource, table: Resource | None) -> Self:
        says = subnet["properties"]
        prefixes = says.get("addressPrefixes") or [says["addressPrefix"]]
        routes = (each["properties"] for each in dig(table, "properties", "routes", default=[]))
        routed = any(each["addressPrefix"] == "0.0.0.0/0" and each["nextHopType"] != "Internet" for each in routes)
        route_table = dig(says, "routeTable", "id", default="")
        return cls(frozenset(map(_family, prefixes)), route_table, routed or bool(says.get("natGateway")))


def families(config: ProviderConfig, settings: Settings) -> tuple[str, ...]:
    """Of the VM's addresses: those of the cluster's pods, and any more that it asks for. IPv4 is always first."""
    asked = read(config.network, _Network, "network").ip_family
    wanted = {*map(_family, settings.pod_cidrs), *filter(None, asked.split("+"))}
    if asked == "IPv6" or "IPv4" not in wanted:
        raise InputError("network.ipFamily: an Azure VM cannot have IPv6 alone")
    return tuple(sorted(wanted))


def endpoint(server: str, *, exposed: bool) -> None:
    """A private address may well be reachable, through peering or a VPN."""
    host = (urlsplit(server).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
        unreachable = address.is_loopback or address.is_link_local or address.is_unspecified
    except ValueError:
        unreachable = "." not in host or host.endswith(_ONLY_INSIDE)
    if unreachable or not exposed:
        raise InputError(
            f"a VM in Azure could not reach this cluster, whose endpoint is {server or 'not known yet'}; "
            "host it in a management cluster, with a spec.expose that the VMs' network reaches"
        )


def spec_problems(spec: Spec, cloud: CloudConfig) -> Iterator[str]:
    # The cluster's credentials may reach further than the cluster's administrator is meant to.
    places = {
        "subscriptionID": (spec.subscription_id, cloud.subscription_id),
        "resourceGroup": (spec.resource_group, cloud.resource_group),
        "location": (spec.location.replace(" ", ""), cloud.location.replace(" ", "")),
        "vnetResourceGroup": (spec.vnet_resource_group, cloud.vnet_resource_group),
        "vnetName": (spec.vnet_name, cloud.vnet_name),
    }
    for key, (given, own) in places.items():
        if given and not same_id(given, own):
            yield f"{PATH}.{key} must be the cluster's, {own}, or be left out"
    if bool(spec.client_id) != bool(spec.client_secret):
        yield f"{PATH}: give both clientID and clientSecret, or neither"
    if spec.assign_public_ip and not same_id(spec.public_ip_sku, "Standard"):
        yield f"{PATH}.publicIPSKU must be Standard, as the cluster's load balancer is"
    if spec.zones and resources.availability_set(spec):
        yield f"{PATH}: a VM cannot have both zones and an availabilitySet"
    if resources.has_ultra_disk(spec) and resources.availability_set(spec):
        yield f"{PATH}.dataDiskSKU: UltraSSD_LRS cannot be used in an availabilitySet"
    security = spec.security_profile
    if security and security.security_type == "Standard" and (security.secure_boot_enabled or security.v_tpm_enabled):
        yield f"{PATH}.securityProfile: secureBootEnabled and vTpmEnabled need the securityType TrustedLaunch"
    for key in spec.tags:
        if not _TAG.fullmatch(key) or any(same_id(key, own) for own in (resources.MACHINE_TAG, resources.CLUSTER_TAG)):
            yield f"{PATH}.tags: {key[:80]!r} cannot be a tag's name"


def size_problems(spec: Spec, size: Size) -> Iterator[str]:
    disks = {
        "osDiskSKU": spec.os_disk_size and spec.os_disk_sku,
        "dataDiskSKU": spec.data_disk_size and spec.data_disk_sku,
    }
    trusted = spec.security_profile and spec.security_profile.security_type == "TrustedLaunch"
    lacking = [
        *((key, "premium disks") for key, sku in disks.items() if sku == "Premium_LRS" and not size.premium_disks),
        *(("zones", f"zone {zone}") for zone in spec.zones if zone not in size.zones),
    ]
    if resources.has_ultra_disk(spec) and not size.ultra_disk_zones.issuperset(spec.zones or [""]):
        lacking.append(("dataDiskSKU", "ultra disks in these zones"))
    if spec.enable_accelerated_networking and not size.accelerated_networking:
        lacking.append(("enableAcceleratedNetworking", "accelerated networking"))
    if trusted and not size.second_generation:
        lacking.append(("securityProfile", "generation 2 images, which TrustedLaunch needs"))
    for key, what in lacking:
        yield f"{PATH}.{key}: the size {spec.vm_size} is not offered with {what}"


def subnet_problems(subnet: Subnet, wanted: tuple[str, ...], cloud: CloudConfig, network: Network) -> Iterator[str]:
    for family in set(wanted) - subnet.families:
        yield f"the subnet has no {family} range"
    otherwise = "or set its spec.addons.podNetwork.enabled to false and bring your own CNI"
    if network.bridge and not cloud.route_table_name:
        yield f"pods could not reach other nodes: give the HostedControlPlane a routeTableID, {otherwise}"
    elif network.bridge and not same_id(subnet.route_table, cloud.route_table_id):
        yield (
            "pods could not reach other nodes: associate the subnet with the HostedControlPlane's "
            f"route table {cloud.route_table_name}, {otherwise}"
        )


def refuse(*problems: str) -> None:
    if problems:
        raise InputError("; ".join(problems))


def _family(cidr: str) -> str:
    return "IPv6" if ":" in cidr else "IPv4"
