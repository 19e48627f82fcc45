"""Handing out and checking IP addresses."""

from ipaddress import ip_address, ip_network

from tests.arm.model import Refusal, dig, items, kind_of, linked, parent_of, require

_PUBLIC = {"IPv4": ("203.0.113.0/24", "198.18.0.0/15"), "IPv6": ("2001:db8::/112",)}


def prefixes(subnet):
    return [ip_network(text) for text in items(subnet, "addressPrefixes") or [subnet["properties"]["addressPrefix"]]]


def _next_free(store, claim, network, first, start, taken=()):
    """Addresses come in turn, so a test notices when one was released and taken again."""
    cursor, count = (claim, network, start), network.num_addresses - first - 1
    for step in range(count):
        index = (store.cursors.get(cursor, start - first) + step) % count
        address = str(network[first + index])
        if (*claim, address) not in store.claims and address not in taken:
            store.cursors[cursor] = index + 1
            return address
    return None


def public_address(store, document):
    prefix = store.part(linked(document, "publicIPPrefix"))
    ranges = [prefix["properties"]["ipPrefix"]] if prefix else _PUBLIC[document["properties"]["publicIPAddressVersion"]]
    for text in ranges:
        if address := _next_free(store, ("PublicIPAddressInUse",), ip_network(text), 1, 1):
            return address
    raise Refusal(400, "PublicIPCountLimitReached", "No public IP address is left.")


def assign_private(store, configurations, old_parts):
    """Give each NIC configuration or frontend its address. A dynamic one keeps what it had, whatever was sent."""
    waiting, taken = [], set()
    for configuration in configurations:
        properties, old = configuration["properties"], old_parts.get(configuration["id"].lower())
        properties.setdefault("privateIPAllocationMethod", "Dynamic")
        if not (subnet := linked(configuration, "subnet")):
            continue
        had = dig(old, "properties", "privateIPAddress") if linked(old, "subnet") == subnet else None
        if properties["privateIPAllocationMethod"].lower() == "static":
            address = str(ip_address(properties.get("privateIPAddress")))
            if address != had:
                _check_static(store.part(subnet), ip_address(address))
        else:
            address = had
        properties.setdefault("privateIPAddressVersion", "IPv4")
        if address:
            require(address not in taken, "PrivateIPAddressInUse", f"{address} is used twice.")
            family = f"IPv{ip_address(address).version}"
            require(properties["privateIPAddressVersion"] == family, "PrivateIPAddressVersionMismatch", address)
            properties["privateIPAddress"] = address
            taken.add(address)
        else:
            waiting.append(configuration)
    for configuration in waiting:
        taken.add(address := _dynamic(store, configuration, taken))
        configuration["properties"]["privateIPAddress"] = address


def _check_static(subnet, address):
    network = next((network for network in prefixes(subnet) if address in network), None)
    require(network, "PrivateIPAddressNotInSubnet", f"{address} is not in the range of {subnet['id']}.")
    require(network[3] < address < network[-1], "PrivateIPAddressInReservedRange", f"{address} is reserved.")


def _dynamic(store, configuration, taken):
    subnet, version = linked(configuration, "subnet"), configuration["properties"]["privateIPAddressVersion"]
    network = next((net for net in prefixes(store.part(subnet)) if f"IPv{net.version}" == version), None)
    require(network, "SubnetHasNoAddressPrefixOfVersion", f"{subnet} has no {version} range.")
    # Frontends start in the middle, as in the captured cases.
    start = max(4, network.num_addresses // 2) if kind_of(configuration["id"]) == "frontendipconfigurations" else 4
    address = _next_free(store, ("PrivateIPAddressInUse", parent_of(subnet)), network, 4, start, taken)
    require(address, "SubnetIsFull", f"{subnet} has no free address.")
    return address
