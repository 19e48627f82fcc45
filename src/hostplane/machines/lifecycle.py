"""The Machine controller: from a Machine to an instance and its Node, and back to nothing."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from hostplane.api import model
from hostplane.api.machines import SKIP_DRAIN, MachineSpec
from hostplane.components.machine_settings import Settings
from hostplane.components.worker_renewal import MACHINE_LABEL
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds
from hostplane.kube.client import ConflictError, KubeError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, condition, dig, is_deleting, next_condition
from hostplane.kube.queue import Queue
from hostplane.machines import drain, nodes
from hostplane.machines.health import INSTANCE_LOST, JOINING, NODE_GONE
from hostplane.machines.kubelet import Join
from hostplane.machines.provider import Instance, Machine, Provider, TerminalError
from hostplane.machines.tokens import Tokens
from hostplane.machines.world import World, follow, is_held, uid

_WORKERS = 256  # a pass lasts as long as its provider takes, which for a VM is minutes
_LOOK_AGAIN = 30  # seconds between asking whether the instance of an unwell Node still exists
_RETRY_TERMINAL = 300
_ANNOUNCE_AFTER = 2
_MESSAGE_LENGTH = 1024
_PAST_DRAIN = ("Deleting", "DeleteError")


class Lifecycle:
    def __init__(self, world: World, provider: Provider, settings: Settings) -> None:
        self.queue = Queue("machines", self._reconcile, workers=_WORKERS)
        self._world, self._provider, self._settings = world, provider, settings
        self._tokens, self._claiming = Tokens(world), asyncio.Lock()
        self._by_uid = world.machines.index(lambda machine: [uid(machine)])
        self._looked: dict[str, float] = {}
        self._woken: set[str] = set()
        world.on_wake = self._wake
        follow(world.machines, self.queue)
        world.machines.on_change(self._forget)
        world.nodes.on_touch(lambda node: self._add_named(Key.of(node).name))
        for owners in (world.sets, world.deployments):
            owners.on_touch(self._owner_changed)

    def machines(self) -> list[Machine]:
        return [_view(each) for each in self._world.machines.values() if is_held(each)]

    def _wake(self, machine_uid: str) -> None:
        for machine in self._by_uid[machine_uid]:
            self._woken.add(machine_uid)
            self.queue.add(Key.of(machine))

    def _forget(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            self._looked.pop(uid(old), None)
            self._woken.discard(uid(old))
            self._add_named(nodes.name_for(old))  # another may have waited for the name

    def _add_named(self, node_name: str) -> None:
        for machine in self._world.machines_by_node[node_name]:
            self.queue.add(Key.of(machine))

    def _owner_changed(self, owner: Object) -> None:
        if SKIP_DRAIN in annotations(owner):
            for machine in filter(is_deleting, self._world.machines.values()):
                self.queue.add(Key.of(machine))

    async def _reconcile(self, key: Key) -> float | None:
        if (machine := self._world.machines.get(key.name, key.namespace)) is None:
            return None
        try:
            return await (self._remove(machine) if is_deleting(machine) else self._keep(machine))
        except ConflictError:
            raise
        except HostplaneError as error:
            terminal = isinstance(error, TerminalError | InputError)
            await self._report_failure(machine, error, terminal=terminal)
            if terminal:
                return _LOOK_AGAIN if is_deleting(machine) else _RETRY_TERMINAL
            raise

    async def _keep(self, machine: Object) -> float | None:
        world = self._world
        machine = await self._claim(machine)
        if not _provider_id(machine):
            machine = await self._record(*await self._provision(machine))
        elif self._should_look(machine):
            if (found := await self._look(machine)) is None:
                await self._tokens.revoke(machine)
                await self._report(machine, False, INSTANCE_LOST, "its instance no longer exists", terminal=True)
                return _RETRY_TERMINAL
            machine = found
        if (node := world.node_of(machine)) is None:
            if dig(machine, "status", "nodeRef") or _reason(machine) == NODE_GONE:
                await self._report(machine, False, NODE_GONE, "its Node was deleted", nodeRef=None)
            else:
                await self._report(machine, False, JOINING, "its instance exists, and its Node has not joined")
            return _LOOK_AGAIN
        return await self._link(machine, node)

    async def _claim(self, machine: Object) -> Object:
        """Machines have namespaces and Nodes have none. The one that holds our finalizer has the Node's name."""
        world, name = self._world, nodes.name_for(machine)
        # A copy of an exported Machine has the finalizer too.
        if is_held(machine) and (_provider_id(machine) or len(world.machines_by_node[name]) == 1):
            return machine
        async with self._claiming:
            holders = {uid(each): Key.of(each) for each in world.machines_by_node[name] if is_held(each)}
            if rival := next((key for held, key in holders.items() if held != uid(machine)), None):
                raise TerminalError(f"the Node name {name} belongs to Machine {rival}")
            if not holders and world.nodes.get(name) and not _provider_id(machine):
                raise TerminalError(f"there already is a Node called {name}")
            return await world.hold(machine)

    async def _provision(self, machine: Object) -> tuple[Object, Instance]:
        view, settings = _view(machine), self._settings
        if instance := await self._provider.find(view):
            return machine, instance
        if not settings.server:
            raise HostplaneError("the cluster has no address yet at which a Node could join it")
        join = Join(
            node_name=view.name,
            server=settings.server,
            ca=settings.ca,
            token=await self._tokens.issue(machine),
            kubelet_version=view.spec.versions.kubelet,
            dns_address=settings.dns_address,
            # From its first moment, or a rotation would take it for a Node that was joined by hand.
            labels=view.spec.metadata.labels | {MACHINE_LABEL: view.uid},
            taints=view.spec.taints,
        )
        made = asyncio.Event()
        announcing = asyncio.create_task(self._announce(machine, made))
        try:
            instance = await self._provider.create(view, join)
        finally:
            made.set()
            machine = await announcing  # so that it cannot overtake the next report
        self._world.events.normal(machine, "Created", f"created {instance.provider_id}")
        return machine, instance

    async def _announce(self, machine: Object, made: asyncio.Event) -> Object:
        """Writes are most of what a Machine costs, so an instance that comes quickly is spared this one."""
        with suppress(TimeoutError):
            await asyncio.wait_for(made.wait(), _ANNOUNCE_AFTER)
        if not made.is_set() and not condition(machine, "Ready"):
            with suppress(KubeError):
                return await self._report(machine, None, "Creating", "its instance is being made")
        return machine

    def _should_look(self, machine: Object) -> bool:
        """A healthy Node shows that its instance exists, so it costs the provider no reads."""
        node = self._world.node_of(machine)
        if uid(machine) in self._woken or _lacks_instance(machine):
            return True
        if node and nodes.trouble(node) is None:
            return False
        just_failed = _reason(machine) == "Ready" or (node is None and "nodeRef" in machine["status"])
        return just_failed or time.monotonic() >= self._looked.get(uid(machine), -_LOOK_AGAIN) + _LOOK_AGAIN - 1

    async def _look(self, machine: Object) -> Object | None:
        """The Machine with today's addresses, or None if its instance is lost."""
        self._woken.discard(uid(machine))
        self._looked[uid(machine)] = time.monotonic()
        try:
            instance = await self._provider.find(_view(machine))
        except HostplaneError as error:
            if _lacks_instance(machine):
                raise
            self._world.events.warning(machine, "ReconcilingError", str(error))
            return machine  # the Node's state is worth reporting even while the provider is silent
        return await self._record(machine, instance) if instance else None

    async def _record(self, machine: Object, instance: Instance) -> Object:
        """The addresses reach the cluster with the next report."""
        self._looked[uid(machine)] = time.monotonic()
        if not _provider_id(machine):
            machine = await self._world.patch(machine, {"spec": {"providerID": instance.provider_id}})
        ips_first = sorted(instance.addresses, key=lambda each: (not each.type.endswith("IP"), each.type, each.address))
        addresses = [model.write(each) for each in ips_first]
        return machine | {"status": machine.get("status", {}) | {"addresses": addresses}}

    async def _link(self, machine: Object, node: Object) -> float | None:
        if missing := nodes.missing_metadata(node, machine):
            await self._world.patch(node, {"metadata": missing})
        await self._tokens.revoke(machine)
        joined: Object = {
            "nodeRef": {"apiVersion": "v1", "kind": "Node", "name": Key.of(node).name, "uid": uid(node)},
            "versions": {"kubelet": node["status"]["nodeInfo"]["kubeletVersion"]},
        }
        if trouble := nodes.trouble(node):
            starting = _reason(machine) in (None, "Creating", "CreateError", JOINING)
            await self._report(machine, False, JOINING if starting else "NodeNotReady", trouble, **joined)
            return _LOOK_AGAIN
        await self._report(machine, True, "Ready", "", **joined)
        return None

    async def _remove(self, machine: Object) -> float | None:
        world = self._world
        if not is_held(machine):
            return None
        await self._tokens.revoke(machine)
        if (node := world.node_of(machine)) and _reason(machine) not in (*_PAST_DRAIN, INSTANCE_LOST):
            if why := drain.reason_to_skip(world, machine, node):
                world.events.normal(machine, "DrainSkipped", f"its Node is not drained, as {why}")
            elif waiting := await drain.step(world, machine, node):
                world.events.normal(machine, "Draining", waiting)
                await self._report(machine, False, "Draining", waiting)
                return min(max(drain.age(machine) / 10, 0.2), 5)  # no watch tells when an eviction would pass
        if _reason(machine) != "DeleteError":
            await self._report(machine, False, "Deleting", "its instance is being deleted")
        await self._provider.delete(_view(machine))
        # Only now can no kubelet register it again.
        if node := world.node_of(machine):
            await world.client.delete(kinds.NODE, Key.of(node).name, preconditions={"uid": uid(node)})
            await drain.forget_pods(world.client, Key.of(node).name)
        await world.release(self._latest(machine))
        return None

    def _latest(self, machine: Object) -> Object:
        return next(iter(self._by_uid[uid(machine)]), machine)

    async def _report_failure(self, machine: Object, error: HostplaneError, *, terminal: bool) -> None:
        """A failure of ours says nothing about a Node, so it leaves the Ready condition of a made Machine alone."""
        machine = self._latest(machine)
        self._world.events.warning(machine, "ReconcilingError", str(error))
        if _reason(machine) in _PAST_DRAIN:
            await self._report(machine, False, "DeleteError", str(error), terminal=terminal)
        elif not is_deleting(machine) and not _provider_id(machine):
            await self._report(machine, None, "CreateError", str(error), terminal=terminal)

    async def _report(
        self, machine: Object, ready: bool | None, reason: str, message: str, *, terminal: bool = False, **fields: Any
    ) -> Object:
        """Ready is Unknown until there is an instance, so that the time allowed for joining counts from then."""
        message = message[:_MESSAGE_LENGTH]
        fields |= {
            "conditions": [next_condition(machine, "Ready", ready, reason, message)],
            "errorReason": reason if terminal else None,
            "errorMessage": message if terminal else None,
        }
        status = model.without_nulls(machine.get("status", {}) | fields)
        return await self._world.set_status(self._latest(machine), status)


def _view(machine: Object) -> Machine:
    spec = model.read(machine["spec"], MachineSpec, "spec")
    return Machine(uid(machine), Key.of(machine).namespace, nodes.name_for(machine), spec)


def _lacks_instance(machine: Object) -> bool:
    """As far as its status tells."""
    return _reason(machine) == INSTANCE_LOST or dig(machine, "status", "addresses") is None


def _provider_id(machine: Object) -> str:
    return str(machine["spec"].get("providerID", ""))


def _reason(machine: Object) -> str | None:
    return condition(machine, "Ready").get("reason")
