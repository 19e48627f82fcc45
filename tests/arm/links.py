"""Links between resources. Clients write them one way; the server computes the way back."""

from typing import NamedTuple

from tests.arm.model import CHILDREN, children, kind_of

# The kind that each linking property must point at.
TARGETS = {
    "availabilitySet": "availabilitysets",
    "backendAddressPool": "backendaddresspools",
    "backendAddressPools": "backendaddresspools",
    "frontendIPConfiguration": "frontendipconfigurations",
    "frontendIPConfigurations": "frontendipconfigurations",
    "loadBalancerBackendAddressPools": "backendaddresspools",
    "managedDisk": "disks",
    "natGateway": "natgateways",
    "networkInterfaces": "networkinterfaces",
    "networkSecurityGroup": "networksecuritygroups",
    "probe": "probes",
    "publicIPAddress": "publicipaddresses",
    "publicIpAddresses": "publicipaddresses",
    "publicIPPrefix": "publicipprefixes",
    "routeTable": "routetables",
    "subnet": "subnets",
    "virtualMachineScaleSet": "virtualmachinescalesets",
    "virtualNetwork": "virtualnetworks",
}

_RULES = {"loadbalancingrules": "loadBalancingRules", "outboundrules": "outboundRules"}
# The target's kind, then the holder's kind, then the target's computed property.
BACK = {
    "availabilitysets": {"virtualmachines": "virtualMachines"},
    "backendaddresspools": {**_RULES, "ipconfigurations": "backendIPConfigurations"},
    "frontendipconfigurations": _RULES,
    "natgateways": {"subnets": "subnets"},
    "networkinterfaces": {"virtualmachines": "virtualMachine"},
    "networksecuritygroups": {"subnets": "subnets", "networkinterfaces": "networkInterfaces"},
    "probes": _RULES,
    "publicipaddresses": {
        "frontendipconfigurations": "ipConfiguration",
        "ipconfigurations": "ipConfiguration",
        "natgateways": "natGateway",
    },
    "routetables": {"subnets": "subnets"},
    "subnets": {"ipconfigurations": "ipConfigurations", "frontendipconfigurations": "ipConfigurations"},
}
SINGLE = {"virtualMachine", "ipConfiguration", "natGateway"}


class Link(NamedTuple):
    holder: str  # the id of the resource or child that has the property
    field: str
    target: str  # in lower case


def links_of(document):
    found = set()
    own_children = CHILDREN.get(kind_of(document["id"]), ())
    _collect({k: v for k, v in document["properties"].items() if k not in own_children}, document["id"], found)
    for child in children(document):
        _collect(child["properties"], child["id"], found)
    return found


def _collect(properties, holder, found):
    for field, value in properties.items():
        for item in value if isinstance(value, list) else (value,):
            if not isinstance(item, dict):
                continue
            if field in TARGETS and "id" in item:
                found.add(Link(holder, field, item["id"].lower()))
            else:
                _collect(item, holder, found)


def drop_computed(document):
    """Remove what only the server may say, which clients send back after a read."""
    for part in (document, *children(document)):
        for field in ("etag", "type", "managedBy"):
            part.pop(field, None)
        for field in ("provisioningState", *BACK.get(kind_of(part["id"]), {}).values()):
            part["properties"].pop(field, None)


def drop_links_to(document, targets):
    for child in children(document):
        if pools := child["properties"].get("loadBalancerBackendAddressPools"):
            pools[:] = [pool for pool in pools if pool["id"].lower() not in targets]
