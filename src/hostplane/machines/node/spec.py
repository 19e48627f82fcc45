"""What a node is, and the folder that holds all of its state."""

import re
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from pathlib import Path
from typing import Literal

import msgspec

from hostplane import files
from hostplane.errors import HostplaneError, InputError

_HOSTNAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?")
_INTERFACE = re.compile(r"[-\w]{1,15}", re.ASCII)


class NodeSpec(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    bridge: str
    """An existing bridge in the network namespace from which the node is run."""
    address: str
    """On that bridge, with its prefix length: `172.30.0.2/24`."""
    gateway: str
    kubelet: str
    kubeadm: str | None = None
    pod_cidr: str | None = None
    """None takes the range that the cluster gives the Node, which makes it Ready a few seconds later."""
    masquerade: bool = True
    """Whether what pods send off the node gets the node's address. Without it, the gateway must route their range."""
    nameservers: tuple[str, ...] = ()
    """The gateway, if empty."""
    pause_image: str = "registry.k8s.io/pause:3.10"
    image_archives: tuple[str, ...] = ()
    """OCI archives to import before kubelet starts."""
    kubelet_flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not _HOSTNAME.fullmatch(self.name):
            raise InputError(f"node name {self.name!r} must be a lower-case host name of at most 63 characters")
        if not _INTERFACE.fullmatch(self.bridge):
            raise InputError(f"{self.bridge!r} is not the name of a bridge")
        try:
            subnet = IPv4Interface(self.address).network
            if IPv4Address(self.gateway) not in subnet:
                raise ValueError(f"gateway {self.gateway} is outside {subnet}")
            if self.pod_cidr is not None:
                IPv4Network(self.pod_cidr)
            for nameserver in self.nameservers:
                IPv4Address(nameserver)
        except ValueError as error:
            raise InputError(f"node {self.name}: {error}") from None

    @property
    def ip(self) -> str:
        return self.address.partition("/")[0]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A spec with the host's programs already found, so that running it does not depend on PATH."""

    format: Literal[1] = 1
    spec: NodeSpec
    programs: dict[str, str]
    cni_plugins: str
    routes: dict[str, str] = {}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.record = self.path / "node.json"
        self.ready_lock = self.path / "ready.lock"
        self.etc_kubernetes = self.path / "kubernetes"
        self.var_lib = self.path / "lib"
        self.var_log = self.path / "log"

    def read(self) -> Record:
        try:
            return msgspec.json.decode(self.record.read_bytes(), type=Record)
        except FileNotFoundError:
            raise HostplaneError(f"there is no node in {self.path}") from None
        except msgspec.DecodeError as error:
            raise HostplaneError(f"cannot read {self.record}: {error}") from None

    def write(self, record: Record) -> None:
        files.write_private(self.record, msgspec.json.encode(record))
