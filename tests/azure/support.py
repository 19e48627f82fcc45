"""Request bodies and short ways to call the client."""

import base64

import pytest

from hostplane.azure import config
from hostplane.azure import resource_types as types
from hostplane.azure.client import ArmClient
from hostplane.azure.errors import ArmError
from hostplane.azure.ids import ResourceId
from hostplane.azure.retries import Patience
from tests.arm.simulator import GROUP, SUBSCRIPTION

QUICK = Patience(first_pause=0.005, longest_pause=0.05, waiting=20)


def rid(type, *names):
    return ResourceId.of(SUBSCRIPTION, GROUP, type, *names)


IP = rid(types.PUBLIC_IP, "ip")
LB = rid(types.LOAD_BALANCER, "lb")
POOL = LB.child("backendAddressPools", "pool")
NSG = rid(types.SECURITY_GROUP, "nsg")
SUBNET = rid(types.SUBNET, "vnet", "nodes")


async def connect(arm, environ=None, patience=QUICK, **keys):
    parsed = config.from_dict(arm.cloud_config(**keys), "cloud.conf", environ)
    return await ArmClient.connect(parsed, arm.environ | (environ or {}), patience=patience)


async def failure(call):
    with pytest.raises(ArmError) as caught:
        await call
    return caught.value


def link(id):
    return {"id": str(id)}


def child(name, **properties):
    return {"name": name, "properties": properties}


def resource(**properties):
    return {"location": "eastus", "properties": properties}


def standard(**properties):
    return resource(**properties) | {"sku": {"name": "Standard"}}


def public_ip(**properties):
    return standard(publicIPAllocationMethod="Static", **properties)


def balancer(*frontends, **properties):
    frontends = list(frontends) or [child("front", subnet=link(SUBNET))]
    return standard(frontendIPConfigurations=frontends, **{"backendAddressPools": [child("pool")]} | properties)


def nic(**properties):
    return resource(ipConfigurations=[child("primary", subnet=link(SUBNET), **properties)])


def virtual_machine(nic_id, delete_option="Detach", custom_data=b"#cloud-config\n", size="Standard_B2s"):
    return resource(
        hardwareProfile={"vmSize": size},
        networkProfile={"networkInterfaces": [link(nic_id) | {"properties": {"deleteOption": delete_option}}]},
        osProfile={
            "computerName": "vm",
            "adminUsername": "ubuntu",
            "customData": base64.b64encode(custom_data).decode(),
            "linuxConfiguration": {"ssh": {"publicKeys": [{"keyData": "ssh-ed25519 AAAA"}]}},
        },
        storageProfile={
            "imageReference": {"publisher": "Canonical"},
            "osDisk": {"createOption": "FromImage", "deleteOption": delete_option},
            "dataDisks": [{"lun": 0, "createOption": "Empty", "diskSizeGB": 8, "deleteOption": delete_option}],
        },
    )
