"""Microsoft.Network: each function checks a document that is about to be stored, and completes it."""

import re
from ipaddress import ip_address, ip_network

from tests.arm import addresses
from tests.arm.model import dig, items, linked, require, require_unique

MAX_SECURITY_RULES = 1000
MAX_SECURITY_ADDRESSES = 4000
MAX_ROUTES = 400
MAX_FRONTENDS = 600
MAX_BALANCER_RULES = 1500

RULE_LISTS = ("sourceAddressPrefixes", "destinationAddressPrefixes", "sourcePortRanges", "destinationPortRanges")
_SERVICE_TAG = re.compile(r"\*|[A-Za-z][A-Za-z0-9]*(\.[A-Za-z0-9]+)*")


def _sku(document):
    return (dig(document, "sku", "name") or "Basic").lower()


def public_ip(store, document, old):
    properties = document["properties"]
    properties.setdefault("publicIPAddressVersion", "IPv4")
    properties.setdefault("idleTimeoutInMinutes", 4)
    properties.setdefault("ipTags", [])
    static = properties.setdefault("publicIPAllocationMethod", "Dynamic").lower() == "static"
    require(static or _sku(document) == "basic", "StandardSkuPublicIPAddressesMustBeStatic", document["id"])
    if dns := properties.get("dnsSettings"):
        label = dns.get("domainNameLabel") or ""
        require(
            re.fullmatch(r"[a-z][a-z0-9-]{1,61}[a-z0-9]", label), "InvalidDomainNameLabel", f"{label!r} is invalid."
        )
        dns["fqdn"] = f"{label}.{document['location']}.cloudapp.azure.com"
    if not old:
        properties["ipAddress"] = addresses.public_address(store, document)
        return
    was = old.document
    require(_sku(was) == _sku(document), "PublicIPSkuCannotBeChanged", document["id"])
    require(
        set(was.get("zones", ())) == set(document.get("zones", ())), "ResourceAvailabilityZonesCannotBeModified", ""
    )
    version = was["properties"].get("publicIPAddressVersion", "IPv4")
    require(version == properties["publicIPAddressVersion"], "PublicIPAddressVersionCannotBeChanged", document["id"])
    properties["ipAddress"] = was["properties"].get("ipAddress") or addresses.public_address(store, document)


def load_balancer(store, document, old):
    frontends, rules = items(document, "frontendIPConfigurations"), items(document, "loadBalancingRules")
    require(len(frontends) <= MAX_FRONTENDS, "FrontendIPConfigurationCountLimitReached", document["id"])
    require(len(rules) <= MAX_BALANCER_RULES, "LoadBalancerRuleCountLimitReached", document["id"])
    require(not old or _sku(old.document) == _sku(document), "LoadBalancerSkuCannotBeChanged", document["id"])
    _frontends(store, document, frontends)
    addresses.assign_private(store, frontends, old.parts if old else {})
    for pool in items(document, "backendAddressPools"):
        _pool(store, pool)
    for probe in items(document, "probes"):
        _probe(probe["name"], probe["properties"])
    for rule in rules:
        _balancer_rule(rule)
    require_unique(
        ((linked(r, "frontendIPConfiguration"), *_endpoint(r, "frontendPort")) for r in rules),
        "RulesUseSameFrontendPortAndProtocol",
        "rule for a frontend, protocol and port",
    )
    fixed = [
        rule for rule in rules if linked(rule, "backendAddressPool") and not rule["properties"].get("enableFloatingIP")
    ]
    require_unique(
        ((linked(rule, "backendAddressPool"), *_endpoint(rule, "backendPort")) for rule in fixed),
        "RulesUseSameBackendPortProtocolAndPool",
        "rule without floating IP for a pool, protocol and port",
    )


def _endpoint(rule, port):
    return rule["properties"]["protocol"].lower(), rule["properties"].get(port)


def _frontends(store, document, frontends):
    public = [ip for frontend in frontends if (ip := linked(frontend, "publicIPAddress"))]
    for frontend in frontends:
        one = bool(linked(frontend, "subnet")) != bool(linked(frontend, "publicIPAddress"))
        require(one, "FrontendIPConfigHasNoSubnetOrPublicIP", f"{frontend['id']} needs one or the other.")
    require(len(public) in (0, len(frontends)), "LoadBalancerCannotHavePublicAndPrivateFrontends", document["id"])
    require_unique(public, "PublicIPReferencedByMultipleIPConfigs", "frontend for a public IP")
    for ip in public:
        require(_sku(store.part(ip)) == _sku(document), "PublicIPAndLBSkuDoNotMatch", f"{ip} has another SKU.")


def _pool(store, pool):
    members = items(pool, "loadBalancerBackendAddresses")
    require_unique((member["name"].lower() for member in members), "DuplicateResourceName", "backend address named")
    ips = (ip_address(member["properties"]["ipAddress"]) for member in members)
    require_unique(ips, "DuplicateBackendAddress", "backend address")
    for member in members:
        network = linked(pool, "virtualNetwork") or linked(member, "virtualNetwork") or linked(member, "subnet")
        require(network, "BackendAddressMissingVirtualNetwork", f"{pool['id']} names no virtual network.")
    if members:
        nics = [
            link for link in store.holders.get(pool["id"].lower(), ()) if "/ipconfigurations/" in link.holder.lower()
        ]
        require(not nics, "BackendAddressPoolCannotMixNicsAndAddresses", f"{pool['id']} still has NICs.")


def _probe(name, properties):
    protocol = properties["protocol"].lower()
    require(protocol in ("tcp", "http", "https"), "InvalidProbeProtocol", f"{name}: {protocol}")
    require(1 <= properties["port"] <= 65535, "PortValueOutOfRange", f"{name}: {properties['port']}")
    require(properties.get("intervalInSeconds", 15) >= 5, "ProbeIntervalIsOutOfRange", name)
    if protocol == "tcp":
        require(not properties.get("requestPath"), "ProbeRequestPathMustBeNullForTcp", name)
    else:
        require(properties.get("requestPath"), "ProbeRequestPathIsRequired", name)


def _balancer_rule(rule):
    name, properties = rule["name"], rule["properties"]
    protocol, port = _endpoint(rule, "frontendPort")
    require(linked(rule, "frontendIPConfiguration"), "LoadBalancingRuleMustReferenceFrontend", name)
    require(protocol in ("tcp", "udp", "all"), "InvalidTransportProtocol", f"{name}: {protocol}")
    require(port == 0 if protocol == "all" else 1 <= port <= 65534, "PortValueOutOfRange", f"{name}: {port}")
    require(4 <= properties.get("idleTimeoutInMinutes", 4) <= 100, "LoadBalancerRuleIdleTimeoutOutOfRange", name)


def network_interface(store, document, old):
    configurations = items(document, "ipConfigurations")
    require(configurations, "NetworkInterfaceMustHaveAtLeastOneIpConfiguration", document["id"])
    if len(configurations) == 1:
        configurations[0]["properties"]["primary"] = True
    primaries = sum(bool(configuration["properties"].get("primary")) for configuration in configurations)
    require(primaries == 1, "NetworkInterfaceMustHaveOnePrimaryIpConfiguration", document["id"])
    for configuration in configurations:
        require(linked(configuration, "subnet"), "SubnetIsRequired", configuration["id"])
        check_pools(store, configuration)
    addresses.assign_private(store, configurations, old.parts if old else {})


def check_pools(store, configuration):
    """A NIC may be behind one public and one internal load balancer, of the same SKU as its own public IP."""
    pools = [pool["id"].lower() for pool in items(configuration, "loadBalancerBackendAddressPools")]
    require_unique(pools, "DuplicateLoadBalancerBackendAddressPool", "link to the pool")
    for pool in pools:
        mixed = items(store.part(pool), "loadBalancerBackendAddresses")
        require(not mixed, "BackendAddressPoolCannotMixNicsAndAddresses", f"{pool} holds addresses.")
    balancers = list({store.owner(pool).id: store.owner(pool).document for pool in pools}.values())
    internal = (any(linked(f, "subnet") for f in items(b, "frontendIPConfigurations")) for b in balancers)
    require_unique(internal, "NetworkInterfaceUsesMultipleLoadBalancersOfSameType", "load balancer with internal")
    skus = {_sku(user) for user in (*balancers, store.part(linked(configuration, "publicIPAddress"))) if user}
    require(len(skus) < 2, "DifferentSkuLoadBalancersAndPublicIPAddressNotAllowed", configuration["name"])


def security_group(store, document, old):
    rules = document["properties"].setdefault("securityRules", [])
    require(len(rules) <= MAX_SECURITY_RULES, "SecurityRuleCountLimitReached", f"{len(rules)} rules are too many.")
    for rule in rules:
        _security_rule(rule["name"], rule["properties"])
    order = ((rule["properties"]["direction"].lower(), rule["properties"]["priority"]) for rule in rules)
    require_unique(order, "SecurityRuleConflict", "rule with the direction and priority")
    for side in ("source", "destination"):
        count = sum(len(items(rule, f"{side}AddressPrefixes")) or 1 for rule in rules)
        require(count <= MAX_SECURITY_ADDRESSES, "SecurityRuleAddressLimitReached", f"{count} {side} addresses.")


def _security_rule(name, properties):
    require(100 <= properties["priority"] <= 4096, "SecurityRuleInvalidPriority", name)
    require(properties["access"].lower() in ("allow", "deny"), "SecurityRuleInvalidAccessType", name)
    protocols = ("tcp", "udp", "icmp", "esp", "ah", "*")
    require(properties["protocol"].lower() in protocols, "SecurityRuleInvalidProtocol", name)
    families = set()
    for plural in RULE_LISTS:
        one, many = properties.get(plural.removesuffix("es" if "Prefix" in plural else "s")), properties.get(plural)
        groups = "Prefix" in plural and properties.get(plural.replace("AddressPrefixes", "ApplicationSecurityGroups"))
        given = sum(map(bool, (one, many, groups)))
        require(given == 1, "SecurityRuleParametersMissingOrConflicting", f"{name} needs {plural} in one form.")
        properties[plural] = many = many or []
        require_unique(many, "SecurityRuleContainsDuplicates", f"of {plural} in {name}")
        if "Prefix" in plural:
            families |= {
                _family(name, text) for text in many or filter(None, [one]) if many or not _SERVICE_TAG.fullmatch(text)
            }
    require(len(families) < 2, "ResourceCannotContainAddressPrefixesFromDifferentAddressFamilies", name)


def _family(name, text):
    try:
        return ip_network(text).version
    except ValueError:
        return require(False, "SecurityRuleInvalidAddressPrefix", f"{name} has the invalid prefix {text}.")


def route_table(store, document, old):
    routes = [route["properties"] for route in document["properties"].setdefault("routes", [])]
    require(len(routes) <= MAX_ROUTES, "RouteCountLimitReached", f"{len(routes)} routes are too many.")
    require_unique((route["addressPrefix"].lower() for route in routes), "RouteConflict", "route for")
    for route in routes:
        prefix, hop = route["addressPrefix"], route.get("nextHopIpAddress")
        require(bool(hop) == (route["nextHopType"] == "VirtualAppliance"), "InvalidNextHopIpAddress", prefix)
        if hop and not _SERVICE_TAG.fullmatch(prefix):
            require(ip_network(prefix).version == ip_address(hop).version, "InvalidNextHopIpAddress", prefix)


def virtual_network(store, document, old):
    ranges = [prefix for subnet in items(document, "subnets") for prefix in addresses.prefixes(subnet)]
    for index, prefix in enumerate(ranges):
        require(not any(map(prefix.overlaps, ranges[:index])), "NetcfgSubnetRangesOverlap", str(prefix))


def nat_gateway(store, document, old):
    for user in (document, *(store.part(ip["id"]) for ip in items(document, "publicIpAddresses"))):
        require(_sku(user) != "basic", "NatGatewayRequiresStandardSku", user["id"])


RULES = {
    "microsoft.network/loadbalancers": load_balancer,
    "microsoft.network/natgateways": nat_gateway,
    "microsoft.network/networkinterfaces": network_interface,
    "microsoft.network/networksecuritygroups": security_group,
    "microsoft.network/publicipaddresses": public_ip,
    "microsoft.network/routetables": route_table,
    "microsoft.network/virtualnetworks": virtual_network,
}
