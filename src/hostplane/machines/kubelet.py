"""What a kubelet needs in order to join, whichever provider runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hostplane.api.machines import Taint
from hostplane.api.model import write
from hostplane.components import joining
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object

# Where a provider puts `Join.ca` and `Join.bootstrap_kubeconfig()`. They are kubeadm's places.
CA_FILE = "/etc/kubernetes/pki/ca.crt"
BOOTSTRAP_KUBECONFIG = "/etc/kubernetes/bootstrap-kubelet.conf"

_RESERVED = ("kubernetes.io", "k8s.io")
_OPEN_TO_KUBELETS = ("kubelet.kubernetes.io", "node.kubernetes.io")


@dataclass(frozen=True, kw_only=True)
class Join:
    node_name: str
    server: str
    """The API server's URL."""
    ca: str
    token: str = field(repr=False)
    """This machine's bootstrap token."""
    kubelet_version: str
    """Exact, and without a v: 1.34.3."""
    dns_address: str
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[Taint] = ()

    def bootstrap_kubeconfig(self) -> str:
        return Config(self.server, ca=self.ca, token=self.token).kubeconfig("bootstrap")

    def configuration(self, provider_id: str) -> Object:
        """A KubeletConfiguration. What depends on the host, such as cgroupDriver and resolvConf, is the provider's."""
        own = {"providerID": provider_id, "registerWithTaints": [write(taint) for taint in self.taints]}
        return joining.kubelet_config(self.dns_address, verified=True) | own

    def flags(self, *, external_cloud: bool = False) -> list[str]:
        """All but the paths: --config, --kubeconfig and --bootstrap-kubeconfig."""
        labels = ",".join(f"{key}={value}" for key, value in sorted(self.labels.items()) if _kubelet_may_set(key))
        return [
            f"--hostname-override={self.node_name}",
            *([f"--node-labels={labels}"] if labels else []),
            *(["--cloud-provider=external"] if external_cloud else []),
        ]


def _kubelet_may_set(label: str) -> bool:
    """A kubelet will not start with a label such as node-role.kubernetes.io/worker. The controller adds those."""
    domain = "." + label.rpartition("/")[0]
    reserved, opened = (any(domain.endswith(f".{each}") for each in group) for group in (_RESERVED, _OPEN_TO_KUBELETS))
    return opened or not reserved
