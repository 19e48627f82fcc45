"""The kubeconfig Secret beside a HostedControlPlane."""

from hostplane.api.cluster import KUBECONFIG_KEY
from hostplane.kube import kinds
from hostplane.kube.applier import Applier
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, encode_secret, owner_reference
from hostplane.runtimes.runtime import Hosted


async def publish(client: Client, applier: Applier, resource: Object, cluster: Hosted, admin: Config) -> str:
    """The Secret's name."""
    key = Key.of(resource)
    name = f"{key.name}-kubeconfig"
    if not applier.get(kinds.SECRET, name, key.namespace) and await client.find(kinds.SECRET, name, key.namespace):
        name = f"{name}-{cluster.id}"  # somebody else's Secret has the usual name
    secret = kinds.SECRET.new(
        name,
        key.namespace,
        metadata={"ownerReferences": [owner_reference(resource)]},
        data=encode_secret({KUBECONFIG_KEY: admin.kubeconfig(key.name)}),
    )
    await applier.sync(_owner(cluster.id), [secret])
    return name


async def withdraw(applier: Applier, cluster_id: str) -> None:
    await applier.sync(_owner(cluster_id), [])


def _owner(cluster_id: str) -> str:
    return f"{cluster_id}.access"
