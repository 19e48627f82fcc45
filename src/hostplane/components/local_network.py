"""The private network of a cluster's local workers, and the program that holds it and runs them."""

import json

from hostplane.components.component import Cluster, Component

NAME = "local-network"
MACHINES_SOCKET = "machines.sock"
PROVIDER_FILE = "local.json"


def machine_files(cluster: Cluster) -> dict[str, str]:
    """What the machine controller's local provider reads."""
    return {PROVIDER_FILE: json.dumps({"format": 1, "network": cluster.site.data(NAME)})}


COMPONENT = Component(NAME, wanted=lambda _: False)
