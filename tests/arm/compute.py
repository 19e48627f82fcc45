"""Microsoft.Compute: checks of VMs and scale sets, and the resources that they bring with them."""

import base64
import uuid

from tests.arm import catalog, network
from tests.arm.model import Refusal, clone, dig, group_of, items, linked, merge, require

MAX_CUSTOM_DATA = 65535


def instance_view(power="running", fault_domain=0):
    statuses = [{"code": "ProvisioningState/succeeded"}, {"code": f"PowerState/{power}"}]
    return {"platformFaultDomain": fault_domain, "statuses": statuses}


def disks_of(vm):
    storage = dig(vm, "properties", "storageProfile") or {}
    return [*filter(None, [storage.get("osDisk")]), *storage.get("dataDisks", ())]


def nics_of(vm):
    return dig(vm, "properties", "networkProfile", "networkInterfaces") or []


def take_custom_data(document):
    """ARM never shows custom data again."""
    text = (dig(document, "properties", "osProfile") or {}).pop("customData", None)
    if text is None:
        return None
    data = base64.b64decode(text, validate=True)
    require(len(data) <= MAX_CUSTOM_DATA, "InvalidParameter", f"Custom data is longer than {MAX_CUSTOM_DATA} bytes.")
    return data


def virtual_machine(store, document, old):
    properties = document["properties"]
    size = dig(properties, "hardwareProfile", "vmSize")
    require(size in catalog.SIZES, "InvalidParameter", f"The value {size} provided for the VM size is not valid.")
    *_, premium, accelerated = catalog.SIZES[size]
    require(nics_of(document), "InvalidParameter", "A virtual machine needs a network interface.")
    for nic in nics_of(document):
        wanted = dig(store.part(nic["id"]), "properties", "enableAcceleratedNetworking")
        require(accelerated or not wanted, "VMSizeIsNotPermittedToEnableAcceleratedNetworking", size)
    both = document.get("zones") and linked(document, "availabilitySet")
    require(not both, "BadRequest", "A virtual machine cannot have both a zone and an availability set.")
    require(len(document.get("zones", ())) < 2, "InvalidParameter", "A virtual machine has at most one zone.")
    if not old:
        _check_new(properties)
        properties.update(vmId=str(uuid.uuid4()), instanceView=instance_view())
        properties["storageProfile"].setdefault("osDisk", {"createOption": "FromImage"})
    luns = [disk["lun"] for disk in dig(properties, "storageProfile", "dataDisks") or ()]
    require(len(luns) == len(set(luns)), "InvalidParameter", "Two disks have the same LUN.")
    attached = {disk.get("lun"): disk for disk in disks_of(old.document)} if old else {}
    for disk in disks_of(document):
        if same := attached.get(disk.get("lun")):  # a repeated PUT makes no second disk
            disk.update(merge(clone(same), disk))
        sku = dig(disk, "managedDisk", "storageAccountType") or ""
        require(premium or not sku.startswith("Premium"), "InvalidParameter", f"{size} does not support {sku}.")
        _name_disk(store, document, disk)


def _check_new(properties):
    profile = properties.get("osProfile") or {}
    require(dig(properties, "storageProfile", "imageReference"), "InvalidParameter", "imageReference is missing.")
    require(profile.get("adminUsername") not in (None, "", "root", "admin"), "InvalidParameter", "Bad adminUsername.")
    require(0 < len(profile.get("computerName", "")) <= 64, "InvalidParameter", "Bad computerName.")
    login = profile.pop("adminPassword", None) or dig(profile, "linuxConfiguration", "ssh", "publicKeys")
    require(login, "InvalidParameter", "Authentication using either SSH or a password must be enabled.")


def _name_disk(store, vm, disk):
    disk.setdefault("deleteOption", "Detach")
    if "id" not in disk.setdefault("managedDisk", {}):
        name = disk.setdefault("name", f"{vm['name']}_disk_{uuid.uuid4().hex}")
        id = f"{group_of(vm['id'])}/providers/Microsoft.Compute/disks/{name}"
        if store.record(id):
            raise Refusal(409, "ConflictingUserInput", f"Disk {name} already exists; it can only be attached.")
        disk["managedDisk"]["id"] = id


def create_disks(store, vm):
    for disk in disks_of(vm):
        if not store.record(id := disk["managedDisk"]["id"]):
            store.save(
                {
                    "id": id,
                    "name": disk["name"],
                    "sku": {"name": disk["managedDisk"].get("storageAccountType", "Standard_LRS")},
                    "properties": {"diskSizeGB": disk.get("diskSizeGB", 30)},
                    **clone({key: vm[key] for key in ("location", "zones", "tags") if key in vm}),
                }
            )


def deleted_with(store, vm):
    """The ids of the disks, NICs and public IPs whose `deleteOption` says that they go with this VM."""
    ids = [disk["managedDisk"]["id"] for disk in disks_of(vm) if disk.get("deleteOption") == "Delete"]
    for nic in nics_of(vm):
        if dig(nic, "properties", "deleteOption") == "Delete":
            ips = (dig(c, "properties", "publicIPAddress") for c in items(store.part(nic["id"]), "ipConfigurations"))
            ids += [nic["id"], *(ip["id"] for ip in ips if dig(ip, "properties", "deleteOption") == "Delete")]
    return ids


def _nic_models(document):
    properties = document["properties"]
    profile = properties.get("networkProfileConfiguration") or dig(
        properties, "virtualMachineProfile", "networkProfile"
    )
    return dig(profile, "networkInterfaceConfigurations") or []


def scale_set_or_instance(store, document, old):
    for model in _nic_models(document):
        for configuration in items(model, "ipConfigurations"):
            require(linked(configuration, "subnet"), "SubnetIsRequired", configuration["name"])
            network.check_pools(store, configuration)


def update_instance_nics(store, instance):
    """An instance's NICs cannot be written; they follow its network configuration."""
    for model in _nic_models(instance):
        nic = clone(store.record(f"{instance['id']}/networkInterfaces/{model['name']}").document)
        wanted = {c["name"]: items(c, "loadBalancerBackendAddressPools") for c in items(model, "ipConfigurations")}
        for configuration in items(nic, "ipConfigurations"):
            configuration["properties"]["loadBalancerBackendAddressPools"] = clone(
                wanted.get(configuration["name"], [])
            )
        store.save(nic)


def _anything(store, document, old):
    pass


RULES = {
    "microsoft.compute/availabilitysets": _anything,
    "microsoft.compute/disks": _anything,
    "microsoft.compute/virtualmachines": virtual_machine,
    "microsoft.compute/virtualmachinescalesets": scale_set_or_instance,
    "microsoft.compute/virtualmachinescalesets/virtualmachines": scale_set_or_instance,
}
