"""The Azure resources of one Machine: their names, and what they say."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from hostplane.api.model import write
from hostplane.azure import resource_types as types
from hostplane.azure.client import Resource
from hostplane.azure.config import CloudConfig
from hostplane.azure.ids import ResourceId
from hostplane.machines.azure.spec import Spec

MACHINE_TAG, CLUSTER_TAG = "Machine-UID", "hostplane-cluster"
FAMILIES = ("IPv4", "IPv6")

_GALLERIES = {"communitygalleries": "communityGalleryImageId", "sharedgalleries": "sharedGalleryImageId"}


@dataclass(frozen=True, slots=True)
class Size:
    zones: frozenset[str]
    ultra_disk_zones: frozenset[str]
    """With an empty name if VMs outside zones can have them."""
    premium_disks: bool
    accelerated_networking: bool
    second_generation: bool
    arm64: bool

    @classmethod
    def of(cls, sku: Resource) -> Self | None:
        """None if this subscription may not use it here."""
        restrictions, place = sku.get("restrictions") or [], (sku.get("locationInfo") or [{}])[0]
        if any(each["type"] == "Location" for each in restrictions):
            return None
        closed = {zone for each in restrictions for zone in each["restrictionInfo"].get("zones") or []}
        can = _capabilities(sku)
        parts = [*place.get("zoneDetails", []), sku | {"name": [""]}]
        ultra = (each for each in parts if _capabilities(each).get("UltraSSDAvailable") == "True")
        return cls(
            zones=frozenset(place.get("zones") or []) - closed,
            # The service spells this key with a capital, unlike its specification.
            ultra_disk_zones=frozenset(zone for each in ultra for zone in each.get("name") or each["Name"]),
            premium_disks=can.get("PremiumIO") == "True",
            accelerated_networking=can.get("AcceleratedNetworkingEnabled") == "True",
            second_generation="V2" in can.get("HyperVGenerations", ""),
            arm64=can.get("CpuArchitectureType") == "Arm64",
        )


@dataclass(frozen=True)
class Place:
    """Where a Machine's resources are. It needs no spec, so they can be found whatever has become of that."""

    cloud: CloudConfig
    infra_id: str
    uid: str
    name: str

    @property
    def vm(self) -> ResourceId:
        return self.id(types.VM, self.name)

    @property
    def nic(self) -> ResourceId:
        return self.id(types.NIC, f"{self.name}-netiface")

    def public_ip(self, family: str) -> ResourceId:
        return self.id(types.PUBLIC_IP, f"{self.nic.name}-pubip{'v6' if family == 'IPv6' else ''}")

    def disk(self, role: str) -> ResourceId:
        """Azure makes the disks, so it is their names that show whose they are."""
        return self.id(types.DISK, f"{self.name}-{role}-{self._digest[:10]}")

    @property
    def provider_id(self) -> str:
        return f"azure://{self.vm}"

    @property
    def tags(self) -> dict[str, str]:
        """A clone of a cluster has Machines with the same uids."""
        return {MACHINE_TAG: self.uid, CLUSTER_TAG: self.infra_id}

    def owns(self, resource: Resource) -> bool:
        return has_tags(resource, self.tags)

    def zones(self, spec: Spec) -> Resource:
        """A VM has one zone, so several spread the Machines of a set."""
        return {"zones": [spec.zones[int(self._digest, 16) % len(spec.zones)]]} if spec.zones else {}

    def id(self, type_: str, name: str) -> ResourceId:
        return ResourceId.of(self.cloud.subscription_id, self.cloud.resource_group, type_, name)

    @property
    def _digest(self) -> str:
        return hashlib.sha256(f"{self.infra_id}/{self.uid}".encode()).hexdigest()


def has_tags(resource: Resource, tags: Mapping[str, str]) -> bool:
    held = {key.lower(): value for key, value in (resource.get("tags") or {}).items()}
    return all(held.get(key.lower()) == value for key, value in tags.items())


def availability_set(spec: Spec) -> str:
    return spec.availability_set if spec.assign_availability_set else ""


def has_ultra_disk(spec: Spec) -> bool:
    return bool(spec.data_disk_size) and spec.data_disk_sku == "UltraSSD_LRS"


def subnet_id(spec: Spec, cloud: CloudConfig) -> ResourceId:
    return cloud.vnet_id.child("subnets", spec.subnet_name or cloud.subnet_name)


def public_ip(location: str, tags: Mapping[str, str], family: str) -> Resource:
    says = {"publicIPAddressVersion": family, "publicIPAllocationMethod": "Static"}
    return {"location": location, "tags": tags, "sku": {"name": "Standard"}, "properties": says}


def nic(place: Place, spec: Spec, families: tuple[str, ...], pools: Mapping[str, ResourceId]) -> Resource:
    """`pools` are by family."""
    cloud, group = place.cloud, place.cloud.security_group_id
    if spec.security_group_name and spec.security_group_name.lower() != group.name.lower():
        group = place.id(types.SECURITY_GROUP, spec.security_group_name)
    configurations = [
        {
            "name": f"ip-config-{number}",
            "properties": {
                "primary": number == 1,
                "privateIPAddressVersion": family,
                "privateIPAllocationMethod": "Dynamic",
                "subnet": link(subnet_id(spec, cloud)),
                **({"publicIPAddress": link(place.public_ip(family))} if spec.assign_public_ip else {}),
                **({"loadBalancerBackendAddressPools": [link(pools[family])]} if pools else {}),
            },
        }
        for number, family in enumerate(families, 1)
    ]
    says = {
        "ipConfigurations": configurations,
        "networkSecurityGroup": link(group),
        "enableIPForwarding": True,  # pods' packets bear addresses that are not the NIC's
        "enableAcceleratedNetworking": spec.enable_accelerated_networking,
    }
    return {"location": cloud.location, "tags": place.tags, "properties": says}


def vm(place: Place, spec: Spec, size: Size, user: str, ssh_key: str, user_data: str) -> Resource:
    keys = [{"path": f"/home/{user}/.ssh/authorized_keys", "keyData": ssh_key}]
    says: Resource = {
        "hardwareProfile": {"vmSize": spec.vm_size},
        "networkProfile": {"networkInterfaces": [link(place.nic) | {"properties": {"primary": True}}]},
        "storageProfile": _storage(place, spec, size),
        "osProfile": {
            "computerName": place.name,
            "adminUsername": user,
            # Unlike userData, the metadata service shows this to no pod.
            "customData": base64.b64encode(user_data.encode()).decode(),
            "linuxConfiguration": {"disablePasswordAuthentication": True, "ssh": {"publicKeys": keys}},
        },
        "diagnosticsProfile": {"bootDiagnostics": {"enabled": spec.enable_boot_diagnostics}},
    }
    if name := availability_set(spec):
        says["availabilitySet"] = link(place.id(types.AVAILABILITY_SET, name))
    if has_ultra_disk(spec):
        says["additionalCapabilities"] = {"ultraSSDEnabled": True}
    if spec.security_profile:
        flags = write(spec.security_profile)
        says["securityProfile"] = {"securityType": (kind := flags.pop("securityType"))}
        says["securityProfile"] |= {"uefiSettings": flags} if flags and kind == "TrustedLaunch" else {}
    plan = {"plan": write(spec.image_plan)} if spec.image_plan else {}
    envelope = {"location": place.cloud.location, "tags": spec.tags | place.tags}
    return envelope | place.zones(spec) | plan | {"properties": says}


def link(id: ResourceId) -> Resource:
    return {"id": str(id)}


def _storage(place: Place, spec: Spec, size: Size) -> Resource:
    def disk(role: str, source: str, gigabytes: int, sku: str | None) -> Resource:
        sized = {"diskSizeGB": gigabytes, **({"managedDisk": {"storageAccountType": sku}} if sku else {})}
        named = {"name": place.disk(role).name, "createOption": source, "deleteOption": "Delete"}
        return named | (sized if gigabytes else {})

    data = disk("data", "Empty", spec.data_disk_size, spec.data_disk_sku) | {"lun": 0}
    return {
        "imageReference": _image(spec, size),
        "osDisk": disk("os", "FromImage", spec.os_disk_size, spec.os_disk_sku),
        "dataDisks": [data] if spec.data_disk_size else [],
    }


def _image(spec: Spec, size: Size) -> Resource:
    if spec.image_id:
        return {_GALLERIES.get(spec.image_id.lower().strip("/").partition("/")[0], "id"): spec.image_id}
    if spec.image_reference:
        return write(spec.image_reference) | {"version": spec.image_reference.version}
    sku = "server-arm64" if size.arm64 else "server" if size.second_generation else "server-gen1"
    return {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": sku, "version": "latest"}


def _capabilities(holder: Resource) -> dict[str, str]:
    return {each["name"]: each["value"] for each in holder.get("capabilities") or []}
