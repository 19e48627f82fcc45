"""The cluster as the controllers see it, and the writes that they share. Each write shows in the caches at once."""

import asyncio
from collections.abc import Callable

from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT, MACHINE_SET
from hostplane.components.machine_settings import KUBELET_SERVING, TOKEN_NAMESPACE
from hostplane.kube import kinds, selectors
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.events import Recorder
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting, labels, owner_reference
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import run_all, settle
from hostplane.machines import nodes

AGENT = "machine-controller"
FINALIZER = "hostplane.dev/machines"
TOKEN_LABEL = "hostplane.dev/machine-uid"


def uid(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def owner_of(obj: Object) -> Object:
    """The reference to its controller, or an empty dict."""
    return next((each for each in obj["metadata"].get("ownerReferences", []) if each.get("controller")), {})


def is_held(obj: Object) -> bool:
    return FINALIZER in obj["metadata"].get("finalizers", [])


def follow(informer: Informer, queue: Queue[Key]) -> None:
    """Start a pass after each change but one of status. A report of a failure would else defeat the backoff."""

    def changed(old: Object | None, new: Object | None) -> None:
        unversioned = {"resourceVersion": ""}  # metadata.generation stands for the spec
        if new and (not old or old["metadata"] | unversioned != new["metadata"] | unversioned):
            queue.add(Key.of(new))

    informer.on_change(changed)


class World:
    def __init__(self, client: Client) -> None:
        self.client, self.events = client, Recorder(client, AGENT)
        self.on_wake: Callable[[str], None] = lambda _: None
        self.deployments = Informer(client, MACHINE_DEPLOYMENT)
        self.sets = Informer(client, MACHINE_SET)
        self.machines = Informer(client, MACHINE)
        self.nodes = Informer(client, kinds.NODE, slim=nodes.slim)
        self.tokens = Informer(client, kinds.SECRET, TOKEN_NAMESPACE, labels=TOKEN_LABEL)
        self.requests = Informer(client, kinds.CSR, fields=f"spec.signerName={KUBELET_SERVING}")
        self.machines_by_node = self.machines.index(lambda machine: [nodes.name_for(machine)])
        self.sets_of = Family(self, self.deployments, self.sets)
        self.machines_of = Family(self, self.sets, self.machines)
        every = (self.deployments, self.sets, self.machines, self.nodes, self.tokens, self.requests)
        self._caches = {cache.kind.name: cache for cache in every}

    async def run(self) -> None:
        """Until cancelled."""
        await run_all(self.events.run(), *(cache.run() for cache in self._caches.values()))

    async def synced(self) -> None:
        await asyncio.gather(*(cache.synced.wait() for cache in self._caches.values()))

    def wake(self, machine_uid: str) -> None:
        self.on_wake(machine_uid)

    def node_of(self, machine: Object) -> Object | None:
        node = self.nodes.get(nodes.name_for(machine))
        return node if node and is_held(machine) and nodes.belongs(node, machine) else None

    def lineage(self, machine: Object) -> list[Object]:
        """The Machine, its set and its deployment, as far as they exist."""
        machine_set = self.machines_of.parent(machine)
        deployment = machine_set and self.sets_of.parent(machine_set)
        return [each for each in (machine, machine_set, deployment) if each]

    async def create(self, obj: Object) -> Object:
        """The API server holds up each POST for 2 s while a CRD is new, but no apply. The stale version makes this
        one fail, as a POST would, if the name is taken."""
        fresh = obj | {"metadata": obj["metadata"] | {"resourceVersion": "1"}}
        return self.remember(await self.client.apply(fresh))

    async def patch(self, obj: Object, patch: Object, *, unchanged: bool = False) -> Object:
        """Never of a namesake; with `unchanged`, only if nobody has written since `obj` was read."""
        guard = "resourceVersion" if unchanged else "uid"
        guarded = patch | {"metadata": patch.get("metadata", {}) | {guard: obj["metadata"][guard]}}
        return self.remember(await self.client.patch(self._caches[obj["kind"]].kind, Key.of(obj), guarded))

    async def set_status(self, obj: Object, status: Object) -> Object:
        if status == obj.get("status"):
            return obj
        same_object = {"op": "test", "path": "/metadata/uid", "value": uid(obj)}
        patch = [same_object, {"op": "add", "path": "/status", "value": status}]
        kind = self._caches[obj["kind"]].kind
        return self.remember(await self.client.patch(kind, Key.of(obj), patch, "status", how="json"))

    async def hold(self, obj: Object) -> Object:
        return obj if is_held(obj) else self.remember(await self.client.set_finalizer(obj, FINALIZER, present=True))

    async def release(self, obj: Object) -> None:
        try:
            await self.client.set_finalizer(obj, FINALIZER, present=False)
        except NotFoundError:
            return

    async def delete(self, obj: Object) -> None:
        """Only as it was read, since what we knew of it is why it was chosen."""
        key, version = Key.of(obj), obj["metadata"]["resourceVersion"]
        options = {"propagationPolicy": "Background", "preconditions": {"resourceVersion": version}}
        try:
            path = self._caches[obj["kind"]].kind.path(key.name, key.namespace)
            answer = await self.client.request("DELETE", path, options)
        except NotFoundError:
            return
        if is_deleting(answer):
            self.remember(answer)

    def remember(self, obj: Object) -> Object:
        return self._caches[obj["kind"]].remember(obj)


class Family:
    """Owners of one kind, and what they own of another."""

    def __init__(self, world: World, parents: Informer, children: Informer) -> None:
        self._world, self._parents = world, parents
        self._children = children.index(lambda child: [f"{Key.of(child).namespace}/{owner_of(child).get('uid', '')}"])

    def __call__(self, parent: Object) -> list[Object]:
        return self._children[f"{Key.of(parent).namespace}/{uid(parent)}"]

    def parent(self, child: Object) -> Object | None:
        owner = owner_of(child)
        found = self._parents.get(owner.get("name", ""), Key.of(child).namespace)
        return found if found and uid(found) == owner["uid"] else None

    def concerned(self, child: Object) -> list[Key]:
        """Its owner, or those that would adopt it."""
        namespace = Key.of(child).namespace
        if owner := owner_of(child):
            return [Key(namespace, owner["name"])]
        return [Key.of(each) for each in self._parents.values() if _would_adopt(each, child)]

    async def adopt(self, parent: Object) -> None:
        for child in self._children[f"{Key.of(parent).namespace}/"]:
            if _would_adopt(parent, child):
                # The cache may not show yet that the parent was deleted with --cascade=orphan.
                live = await self._world.client.get(self._parents.kind, Key.of(parent).name, Key.of(parent).namespace)
                if uid(live) != uid(parent) or is_deleting(live):
                    return
                references = [*child["metadata"].get("ownerReferences", []), owner_reference(parent)]
                await self._world.patch(child, {"metadata": {"ownerReferences": references}}, unchanged=True)

    async def wind_up(self, parent: Object) -> None:
        """A deleted owner stays until all that it owns has gone. The garbage collector would not wait, and it takes
        up to 30 s to notice a new kind."""
        children = [] if "orphan" in parent["metadata"].get("finalizers", []) else self(parent)
        await settle(self._world.delete(child) for child in children if not is_deleting(child))
        if not children:
            await self._world.release(parent)


def _would_adopt(parent: Object, child: Object) -> bool:
    selector = dig(parent, "spec", "selector", default={})
    near = Key.of(parent).namespace == Key.of(child).namespace
    return near and not is_deleting(child) and any(selector.values()) and selectors.matches(selector, labels(child))
