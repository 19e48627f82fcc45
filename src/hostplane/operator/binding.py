"""Which namespace is a HostedControlPlane's. The truth is on the namespace, which the resource's author cannot edit."""

import hashlib
from base64 import b32encode

from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, dig, is_deleting, labels
from hostplane.runtimes.runtime import NAMESPACE_PREFIX, BlockedError

BOUND_UID = "hostplane.dev/cluster-uid"
BOUND_NAME = "hostplane.dev/cluster"


def namespace_name(seed: str) -> str:
    return NAMESPACE_PREFIX + b32encode(hashlib.sha256(seed.encode()).digest()).decode()[:10].lower()


def marks(resource: Object) -> Object:
    """The metadata that binds a namespace to `resource`."""
    return {"labels": {BOUND_UID: resource["metadata"]["uid"]}, "annotations": {BOUND_NAME: str(Key.of(resource))}}


def resource_key(namespace: Object) -> Key:
    space, _, name = annotations(namespace).get(BOUND_NAME, "").rpartition("/")
    return Key(space, name)


class Bindings:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.namespaces = Informer(client, kinds.NAMESPACE, labels=BOUND_UID, period=120)
        self._by_uid = self.namespaces.index(lambda namespace: [labels(namespace)[BOUND_UID]])

    def all_of(self, resource: Object) -> list[Object]:
        return self._by_uid[resource["metadata"]["uid"]]

    def of(self, resource: Object) -> Object | None:
        """There can be a second if the answer to a claim was lost, and then the one in use stays in use."""
        in_use = dig(resource, "status", "namespace")
        return min(self.all_of(resource), key=lambda each: (Key.of(each).name != in_use, Key.of(each)), default=None)

    async def bind(self, resource: Object) -> Object:
        namespace = self.of(resource)
        if namespace is None:
            # One that was deleted comes back, to hold what still runs. A new one is named after the uid, so that a
            # pass that is cut short never makes a second.
            former = dig(resource, "status", "namespace", default="")
            name = former if former.startswith(NAMESPACE_PREFIX) else namespace_name(resource["metadata"]["uid"])
            return await self.create(name, resource, {})
        if is_deleting(namespace):
            raise BlockedError("NamespaceDeleted", f"the namespace {namespace['metadata']['name']} is being deleted")
        return namespace

    async def create(self, name: str, resource: Object, more_labels: dict[str, str]) -> Object:
        metadata = marks(resource)
        metadata["labels"] |= {"pod-security.kubernetes.io/enforce": "restricted", **more_labels}
        return self.namespaces.remember(await self._client.create(kinds.NAMESPACE.new(name, metadata=metadata)))
