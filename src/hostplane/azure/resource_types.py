"""The resource types that we use, and the API version that we speak to each."""

AVAILABILITY_SET = "Microsoft.Compute/availabilitySets"
DISK = "Microsoft.Compute/disks"
SCALE_SET = "Microsoft.Compute/virtualMachineScaleSets"
SCALE_SET_VM = f"{SCALE_SET}/virtualMachines"
SCALE_SET_NIC = f"{SCALE_SET_VM}/networkInterfaces"
SKU = "Microsoft.Compute/skus"
VM = "Microsoft.Compute/virtualMachines"

LOAD_BALANCER = "Microsoft.Network/loadBalancers"
BACKEND_POOL = f"{LOAD_BALANCER}/backendAddressPools"
NAT_GATEWAY = "Microsoft.Network/natGateways"
NIC = "Microsoft.Network/networkInterfaces"
PUBLIC_IP = "Microsoft.Network/publicIPAddresses"
PUBLIC_IP_PREFIX = "Microsoft.Network/publicIPPrefixes"
ROUTE_TABLE = "Microsoft.Network/routeTables"
SECURITY_GROUP = "Microsoft.Network/networkSecurityGroups"
VNET = "Microsoft.Network/virtualNetworks"
SUBNET = f"{VNET}/subnets"

PROVIDER_API_VERSION = "2021-04-01"

_API_VERSIONS = {
    "microsoft.network": "2025-05-01",
    "microsoft.compute": "2025-04-01",
    DISK.lower(): "2025-01-02",
    SKU.lower(): "2021-07-01",
    SCALE_SET_NIC.lower(): "2018-10-01",
    f"{SCALE_SET}/networkInterfaces".lower(): "2018-10-01",
}


def api_version(type: str) -> str:
    """The version for this type, or else for the nearest type or namespace above it."""
    scope = type.lower()
    while scope:
        if scope in _API_VERSIONS:
            return _API_VERSIONS[scope]
        scope = scope.rpartition("/")[0]
    raise ValueError(f"no API version is known for {type}")
