"""Builders for what exists before a cluster's controllers start. They match `Simulator.cloud_config`."""

from dataclasses import dataclass

from tests.arm import addresses, compute
from tests.arm.model import clone, name_parts

NETWORK = "Microsoft.Network"
VM = "Microsoft.Compute/virtualMachines"
SCALE_SET = "Microsoft.Compute/virtualMachineScaleSets"
SIZE = "Standard_D4s_v5"


@dataclass
class Instance:
    name: str
    id: str
    nic_id: str
    ips: list

    @property
    def provider_id(self):
        return f"azure://{self.id}"

    def node(self):
        """The Node of this machine, initialised and Ready."""
        internal = [{"type": "InternalIP", "address": ip} for ip in self.ips]
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": {"kubernetes.io/hostname": self.name}},
            "spec": {"providerID": self.provider_id},
            "status": {
                "conditions": [{"type": "Ready", "status": "True"}],
                "addresses": [*internal, {"type": "Hostname", "address": self.name}],
            },
        }


def subnet_id(arm, name="nodes"):
    return arm.id(f"{NETWORK}/virtualNetworks/subnets", "vnet", name)


def network(arm, *, dual_stack=False, nodes="10.224.0.0/16"):
    """The virtual network `vnet` with the subnets `nodes` and `ilb`, the security group `nsg`, the route table `rt`."""
    arm.seed(
        {"id": arm.id(f"{NETWORK}/networkSecurityGroups", "nsg"), "properties": {"securityRules": []}},
        {"id": arm.id(f"{NETWORK}/routeTables", "rt"), "properties": {"routes": []}},
    )
    for name, ipv4, ipv6 in (("nodes", nodes, "fd00:224::/64"), ("ilb", "10.225.0.0/24", "fd00:225::/64")):
        ranges = {"addressPrefixes": [ipv4, ipv6]} if dual_stack else {"addressPrefix": ipv4}
        arm.seed({"id": subnet_id(arm, name), "properties": ranges})


def virtual_machines(arm, count, *, prefix="node", start=0, zonal=True, properties=None):
    """Standalone VMs named node-000 and so on. `properties` are added to each."""
    instances = []
    for index in range(start, start + count):
        name = f"{prefix}-{index:03}"
        nic_id = arm.id(f"{NETWORK}/networkInterfaces", f"{name}-nic")
        instances.append(_machine(arm, arm.id(VM, name), name, nic_id, index, zonal, {"properties": properties or {}}))
    return instances


def scale_set(arm, count, *, name="pool", flexible=False, zonal=True):
    """A scale set and `count` more instances in it."""
    id = arm.id(SCALE_SET, name)
    if not arm.get(id):
        model = {"name": "nic", "properties": {"primary": True, "ipConfigurations": _ip_configurations(arm)}}
        profile = {
            "osProfile": {"computerNamePrefix": name},
            "networkProfile": {"networkInterfaceConfigurations": [model]},
        }
        mode = {"orchestrationMode": "Flexible" if flexible else "Uniform", "upgradePolicy": {"mode": "Manual"}}
        arm.seed({"id": id, "sku": {"name": SIZE}, "properties": {**mode, "virtualMachineProfile": profile}})
    document = arm.get(id)
    start = document["sku"].get("capacity", 0)
    arm.seed(document | {"sku": {"name": SIZE, "capacity": start + count}})
    if flexible:
        member = {"virtualMachineScaleSet": {"id": id}}
        return virtual_machines(arm, count, prefix=name, start=start, zonal=zonal, properties=member)
    profile = document["properties"]["virtualMachineProfile"]["networkProfile"]
    return [_uniform_instance(arm, id, name, index, zonal, profile) for index in range(start, start + count)]


def _uniform_instance(arm, scale_set_id, name, index, zonal, profile):
    id = f"{scale_set_id}/virtualMachines/{index}"
    extra = {
        "name": f"{name}_{index}",
        "instanceId": str(index),
        "sku": {"name": SIZE},
        "properties": {"latestModelApplied": True, "networkProfileConfiguration": clone(profile)},
    }
    suffix = "".join("0123456789abcdefghijklmnopqrstuvwxyz"[index // 36**place % 36] for place in range(5, -1, -1))
    instance = _machine(arm, id, name + suffix, f"{id}/networkInterfaces/nic", index, zonal, extra)
    with arm.lock:
        compute.update_instance_nics(arm.store, arm.store.record(id).document)
    return instance


def _ip_configurations(arm):
    subnet = arm.store.part(subnet_id(arm))
    return [
        {
            "name": f"ipconfig{number}",
            "properties": {
                "primary": number == 1,
                "privateIPAddressVersion": f"IPv{prefix.version}",
                "subnet": {"id": subnet["id"]},
            },
        }
        for number, prefix in enumerate(addresses.prefixes(subnet), 1)
    ]


def _machine(arm, id, hostname, nic_id, index, zonal, extra):
    configurations = _ip_configurations(arm)
    nic = {"location": arm.location, "properties": {"primary": True, "ipConfigurations": configurations}}
    name_parts(nic_id, nic)
    vm = {"id": id, "location": arm.location, **({"zones": [str(index % 3 + 1)]} if zonal else {}), **extra}
    vm["properties"] = {
        "hardwareProfile": {"vmSize": SIZE},
        "osProfile": {"computerName": hostname},
        "instanceView": compute.instance_view(fault_domain=index % 3),
        "networkProfile": {"networkInterfaces": [{"id": nic_id, "properties": {"primary": True}}]},
        **extra["properties"],
    }
    with arm.lock:
        addresses.assign_private(arm.store, configurations, {})
        arm.seed(nic, vm)
    return Instance(hostname, id, nic_id, [c["properties"]["privateIPAddress"] for c in configurations])
