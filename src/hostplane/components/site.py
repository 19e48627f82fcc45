"""What a runtime tells components about the place where they will run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hostplane.kube import config

UPSTREAM_REGISTRY = "registry.k8s.io"


class Address(NamedTuple):
    host: str
    port: int

    @property
    def url(self) -> str:
        return config.url(self.host, self.port)


@dataclass(frozen=True)
class Site:
    ports: Mapping[str, int]
    """By the names that components declare."""
    bind: str
    """The address on which programs listen."""
    host_template: str
    """Where other programs of the cluster find the workload or member `{name}`."""
    files_template: str
    data_template: str
    etcd_version: str
    member: str
    """Stands for the name of the running replica, in environment values."""
    replicated: bool = False
    private_ports: bool = False
    """Whether only the cluster's own programs can connect, so that a port may go without authentication."""
    users: Address | None = None
    """Where users reach the API server. None until it is known."""
    nodes: Address | None = None
    """Where kubelets reach it."""
    pods: Address | None = None
    """The IP address behind the cluster's own `kubernetes` Service."""
    egress: Literal["", "GRPC", "HTTPConnect"] = ""
    """The protocol of the proxy through which the API server reaches workers. Empty if it reaches them directly."""
    egress_socket: str = ""
    """That proxy's socket, in a folder that the API server shares with the workloads `beside` it."""
    tunnel: Address | None = None
    """Where Konnectivity agents reach their server."""
    aliases: tuple[str, ...] = ()
    """Other names and addresses at which the API server is reached."""
    registry: str = UPSTREAM_REGISTRY
    own_image: str = ""
    """The image that holds hostplane."""

    def host(self, workload: str) -> str:
        return self.host_template.replace("{name}", workload)

    def address(self, workload: str, port: str = "") -> Address:
        return Address(self.host(workload), self.ports[port or workload])

    def files(self, workload: str) -> str:
        return self.files_template.replace("{name}", workload)

    def data(self, workload: str) -> str:
        return self.data_template.replace("{name}", workload)
