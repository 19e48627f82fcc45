"""What a component is, and what it is rendered from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hostplane.api import flags, versions
from hostplane.api.cluster import Spec
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.components.workload import Workload
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.pki.certificates import Pair
from hostplane.pki.keyring import Keyring

CLUSTER_CA, ETCD_CA, FRONT_PROXY_CA = "cluster", "etcd", "front-proxy"
API_SERVER = "kube-apiserver"

_MOVED_BY = {"api-server": [API_SERVER], "controllers": [API_SERVER, "kube-controller-manager", "kube-scheduler"]}


@dataclass(frozen=True)
class Cluster:
    record: Record
    site: Site

    @property
    def spec(self) -> Spec:
        return self.record.spec

    @property
    def keys(self) -> Keyring:
        return self.record.keys

    @property
    def ca(self) -> str:
        return self.keys.trusted(CLUSTER_CA)

    def version_of(self, component: str) -> str:
        upgrade = self.record.upgrade
        moved = upgrade and upgrade.has_begun and component in _MOVED_BY[upgrade.step]
        return upgrade.target if upgrade and moved else self.record.version

    def feature_gates(self, component: str) -> dict[str, bool]:
        """During an upgrade the spec is meant for the new version, so the old one gets only what it knows."""
        minor = versions.minor(self.version_of(component))
        return {name: on for name, on in self.spec.feature_gates.items() if flags.takes_gate(minor, name, on)}

    def image(self, path: str) -> str:
        """One of upstream's images."""
        return f"{self.spec.image_registry or self.site.registry}/{path}"

    def extra_flags(self, component: str) -> dict[str, list[str]]:
        minor, given = versions.minor(self.version_of(component)), self.spec.components.of(component).flags()
        return {name: values for name, values in given.items() if flags.takes_flag(minor, component, name)}

    def access(self, server: str, user: str, groups: Sequence[str] = ()) -> Config:
        pair = self.keys.leaf(CLUSTER_CA, user, groups=groups)
        return Config(server, ca=self.ca, certificate=pair.certificate, key=pair.key)

    def own_access(self, user: str, groups: Sequence[str] = ()) -> Config:
        """The server name tells a sleeping cluster's door that the call is not from outside."""
        return replace(self.access(self.site.address(API_SERVER).url, user, groups), server_name=API_SERVER)

    def kubeconfig(self, user: str) -> str:
        """For a program of the control plane."""
        return self.own_access(user).kubeconfig("cluster")

    def serving(self, workload: str) -> str:
        """The certificate and key with which a workload serves the others."""
        return pem(self.keys.leaf(CLUSTER_CA, workload, hosts=[self.site.host(workload)], client=False))


@dataclass(frozen=True)
class Component:
    name: str
    workloads: Callable[[Cluster], Sequence[Workload]] = lambda _: ()
    objects: Callable[[Cluster], Sequence[Object]] = lambda _: ()
    """What it needs inside the hosted cluster."""
    ports: Mapping[str, int] = field(default_factory=dict)
    """The names of its ports, each with the number that it has where ports are not shared."""
    wanted: Callable[[Spec], bool] = lambda _: True
    check: Callable[[Record], object] = lambda _: None
    """Raises InputError for a spec or an input that it cannot be rendered from."""


def pem(pair: Pair) -> str:
    """Certificate and key in one file, so that a program that reloads them never finds half of a new pair."""
    return pair.certificate + pair.key
