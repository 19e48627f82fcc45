"""Keeping a plan's objects inside its cluster."""

from hostplane.kube import kinds
from hostplane.kube.applier import Applier
from hostplane.kube.client import Client

OWNER = "control-plane"

# Kinds that a component may stop wanting. Any other is watched once it is first applied.
_PRUNED = (
    kinds.CLUSTER_ROLE,
    kinds.CLUSTER_ROLE_BINDING,
    kinds.CONFIG_MAP,
    kinds.DAEMON_SET,
    kinds.DEPLOYMENT,
    kinds.ROLE,
    kinds.ROLE_BINDING,
    kinds.SERVICE,
    kinds.SERVICE_ACCOUNT,
)


def applier(client: Client) -> Applier:
    return Applier(client, _PRUNED, only=OWNER)
