"""What the machine controller is told about its cluster, and the names of its files."""

from pathlib import Path
from typing import Literal

import msgspec

from hostplane.api.machines import MACHINE_DEPLOYMENT
from hostplane.errors import InputError

SETTINGS, KUBECONFIG, SERVING = "settings.json", "kubeconfig", "serving.pem"
WEBHOOKS = "machine-controller.kubermatic.io"
BOOTSTRAP_GROUP = "system:bootstrappers:machine-controller:default-node-token"
TOKEN_NAMESPACE = "kube-system"  # the only place where the API server looks for them
KUBELET_SERVING = "kubernetes.io/kubelet-serving"
PROBE = MACHINE_DEPLOYMENT.new("readiness-probe", TOKEN_NAMESPACE)
"""For a dry run, which the webhook refuses."""


class Settings(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    format: Literal[1] = 1
    provider: str
    """The HostedControlPlane's platform. Nothing inside the cluster can choose another."""
    infra_id: str
    version: str
    """The API server's, which bounds the kubelets'."""
    server: str
    """Where kubelets reach the API server. Empty until it is known."""
    ca: str
    dns_address: str
    pod_cidrs: tuple[str, ...]
    service_cidrs: tuple[str, ...]
    registry: str
    """Where upstream's images come from."""
    data: str
    """A folder that the program may write to."""
    bind: str
    port: int
    elect: bool = False
    webhook_prefix: str = ""
    """The start of the webhook's paths. It cannot be guessed, so other users of the host cannot call the webhook."""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def load(folder: Path) -> Settings:
    try:
        return msgspec.json.decode((folder / SETTINGS).read_bytes(), type=Settings)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read {folder / SETTINGS}: {error}") from None
