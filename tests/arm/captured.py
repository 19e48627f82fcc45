"""The simulator's state in the form of the cases captured from cloud-provider-azure."""

from tests.arm import links, network
from tests.arm.model import children, clone, items, kind_of


def plain(document):
    """Without etags, states, child ids, back-references (but a public IP's) and the defaults that ARM fills in."""
    document = clone(document)
    attached = {key: value for key, value in document["properties"].items() if key == "ipConfiguration"}
    links.drop_computed(document)
    document["properties"] |= attached
    for part in (document, *children(document)):
        defaults = dict.fromkeys(("ipTags", *network.RULE_LISTS), [])  # noqa: RUF024
        if kind_of(part["id"]) == "publicipaddresses":
            defaults["idleTimeoutInMinutes"] = 4
        part["properties"] = {k: v for k, v in part["properties"].items() if k not in defaults or v != defaults[k]}
    for child in children(document):
        del child["id"]
    return document


def snapshot(arm):
    """The Azure keys of a Service case's `after` and `afterDelete`."""
    return {
        "loadBalancers": [plain(document) for document in arm.all("loadBalancers")],
        "publicIPAddresses": [plain(document) for document in arm.all("publicIPAddresses")],
        "networkSecurityGroup": plain(arm.all("networkSecurityGroups")[0]),
        "nicPools": {
            f"{nic['name']}/{configuration['name']}": [
                pool["id"] for pool in items(configuration, "loadBalancerBackendAddressPools")
            ]
            for nic in arm.all("Microsoft.Network/networkInterfaces")
            for configuration in items(nic, "ipConfigurations")
        },
    }
