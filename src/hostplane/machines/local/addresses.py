"""Which address a machine gets, and where each pod range is routed."""

from collections.abc import Collection, Iterable, Mapping

from hostplane.components.local_settings import NODES
from hostplane.errors import HostplaneError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig

_, IMAGE_STORE, *MACHINES = map(str, NODES.hosts())  # the first is the gateway


def allocate(taken: Collection[str]) -> str:
    for address in MACHINES:
        if address not in taken:
            return address
    raise HostplaneError(f"a cluster can have at most {len(MACHINES)} local machines")


def pod_routes(nodes: Iterable[Object], machines: Mapping[str, str]) -> dict[str, str]:
    """`machines` gives addresses by name. What a Node says of its own address is not believed."""
    ranges = {node["metadata"]["name"]: dig(node, "spec", "podCIDR") for node in nodes}
    return {ranges[name]: address for name, address in machines.items() if ranges.get(name)}
