"""The addresses of a cluster's local workers, and what their network's program is told."""

from ipaddress import IPv4Network

import msgspec

NAME = "local-network"
SETTINGS, ADD_ONS, KUBECONFIG = "settings.json", "add-ons.json", "kubeconfig"
USER = "hostplane:local-network"
MACHINES_SOCKET, EGRESS_SOCKET = "machines.sock", "egress.sock"
PROVIDER_FILE = "local.json"

# Names of the images that are made on this machine. No registry can have them, and they pass for nobody else's.
REGISTRY = "hostplane.invalid"
PAUSE_IMAGE, COREDNS_IMAGE = f"{REGISTRY}/pause:1", f"{REGISTRY}/coredns:local"

# Every cluster has these in a network namespace of its own, so they collide with nothing on the host.
RESERVED = IPv4Network("10.250.252.0/23")
NODES, UPLINK = RESERVED.subnets()
GATEWAY, API_PORT = str(NODES[1]), 6443


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A change restarts every machine, so this holds only what is fixed for a cluster's life."""

    format: int = 1
    data: str
    host: str
    """Where the API server listens, and the program's own health endpoints."""
    api_port: int
    health_port: int
    ranges: tuple[str, ...]
    """Those of pods and Services."""


class AddOns(msgspec.Struct, frozen=True, kw_only=True):
    """The images that every machine must hold, by the names that the cluster's pods ask for. Empty for none."""

    format: int = 1
    version: str
    kube_proxy: str
    coredns: str


class ProviderSettings(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    network: str
    """The folder that holds MACHINES_SOCKET."""
