"""What the simulated region offers: zones and VM sizes."""

ZONES = ["1", "2", "3"]

# name: vCPUs, GB of memory, Hyper-V generations, premium disks, accelerated networking
SIZES = {
    "Standard_A2_v2": (2, 4, "V1", False, False),
    "Standard_B1ms": (1, 2, "V1,V2", True, False),
    "Standard_B2s": (2, 4, "V1,V2", True, False),
    "Standard_D2s_v3": (2, 8, "V1,V2", True, True),
    "Standard_D2s_v5": (2, 8, "V1,V2", True, True),
    "Standard_D4s_v5": (4, 16, "V1,V2", True, True),
    "Standard_F2": (2, 4, "V1", False, True),
    "Standard_F2s_v2": (2, 4, "V1,V2", True, True),
}
_CAPABILITIES = ("vCPUs", "MemoryGB", "HyperVGenerations", "PremiumIO", "AcceleratedNetworkingEnabled")


def skus(location, zones):
    return [
        {
            "resourceType": "virtualMachines",
            "name": name,
            "tier": "Standard",
            "size": name.removeprefix("Standard_"),
            "locations": [location],
            "locationInfo": [{"location": location, "zones": zones, "zoneDetails": []}],
            "capabilities": [{"name": k, "value": str(v)} for k, v in zip(_CAPABILITIES, values, strict=True)],
            "restrictions": [],
        }
        for name, values in SIZES.items()
    ]


def vm_sizes():
    return [{"name": name, "numberOfCores": size[0], "memoryInMB": size[1] * 1024} for name, size in SIZES.items()]


def compute_provider(location, zones):
    # ARM gives display names here, and nowhere else.
    display = {"eastus": "East US", "westeurope": "West Europe"}.get(location, location)
    mappings = [{"location": display, "zones": zones}] if zones else []
    return {
        "namespace": "Microsoft.Compute",
        "registrationState": "Registered",
        "resourceTypes": [{"resourceType": "virtualMachines", "locations": [display], "zoneMappings": mappings}],
    }
