"""Which namespace is a HostedControlPlane's. The truth is on the namespace, which the resource's author cannot edit."""

import hashlib
from base64 import b32encode

from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, is_deleting, labels
from hostplane.runtimes.runtime import NAMESPACE_PREFIX, BlockedError

BOUND_UID = "hostplane.dev/cluster-uid"
BOUND_NAME = "hostplane.dev/cluster"


def own_namespace(resource: Object) -> str:
    """It follows from the uid, so a pass that is cut short and repeated never makes a second one."""
    digest = hashlib.sha256(resource["metadata"]["uid"].encode()).digest()
    return NAMESPACE_PREFIX + b32encode(digest).decode()[:10].lower()


def marks(resource: Object) -> Object:
    """The metadata that binds a namespace to `resource`."""
    return {"labels": {BOUND_UID: resource["metadata"]["uid"]}, "annotations": {BOUND_NAME: str(Key.of(resource))}}


def resource_key(namespace: Object) -> Key:
    space, _, name = annotations(namespace).get(BOUND_NAME, "").partition("/")
    return Key(space, name)


class Bindings:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.namespaces = Informer(client, kinds.NAMESPACE, labels=BOUND_UID, period=120)
        self._by_uid = self.namespaces.index(lambda namespace: [labels(namespace)[BOUND_UID]])

    def of(self, resource: Object) -> Object | None:
        return next(iter(self._by_uid[resource["metadata"]["uid"]]), None)

    async def bind(self, resource: Object) -> Object:
        namespace = self.of(resource)
        if namespace is None:
            metadata = marks(resource)
            metadata["labels"]["pod-security.kubernetes.io/enforce"] = "restricted"
            created = await self._client.create(kinds.NAMESPACE.new(own_namespace(resource), metadata=metadata))
            return self.namespaces.remember(created)
        if is_deleting(namespace):
            raise BlockedError("NamespaceDeleted", f"the namespace {namespace['metadata']['name']} is being deleted")
        return namespace
