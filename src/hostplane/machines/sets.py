"""The MachineSet controller."""

import asyncio
import random
import time
from collections.abc import Sequence

from hostplane.api.machines import MACHINE
from hostplane.kube.client import KubeError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, dig, is_deleting, labels, owner_reference
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import settle
from hostplane.machines import health
from hostplane.machines.health import Health, State
from hostplane.machines.world import FINALIZER, World, follow

_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own: without vowels, names spell no words
# Each creation waits for our webhook, which may need the same client, so they must not take all of its turns.
_AT_ONCE = 8
_REST = 0.002  # seconds for each Machine


def assess(world: World, machine_set: Object, min_ready: float, now: float, watched_since: float = 0) -> list[Health]:
    """Of its Machines that are not being deleted."""
    live = (each for each in world.machines_of(machine_set) if not is_deleting(each))
    return [health.assess(each, world.node_of(each), min_ready, now, watched_since) for each in live]


def counts(machines: Sequence[Health], total: int) -> Object:
    """What the status of a set and of a deployment share. `total` includes those that are being deleted."""
    return {
        "replicas": len(machines),
        "readyReplicas": sum(each.state >= State.READY for each in machines),
        "availableReplicas": sum(each.state == State.AVAILABLE for each in machines),
        "terminatingReplicas": total - len(machines),
    }


async def rest(machines: int) -> None:
    """A pass reads every Machine and each change of one asks for a pass, so in a large group changes must gather."""
    await asyncio.sleep(machines * _REST)


class Sets:
    def __init__(self, world: World) -> None:
        self.queue = Queue("machinesets", self._reconcile, workers=8)
        self._world, self._started = world, time.time()
        self._creating = asyncio.Semaphore(_AT_ONCE)
        follow(world.sets, self.queue)
        world.machines.on_touch(self._machine_changed)

    def _machine_changed(self, machine: Object) -> None:
        for key in self._world.machines_of.concerned(machine):
            self.queue.add(key)

    async def _reconcile(self, key: Key) -> float | None:
        world = self._world
        if (machine_set := world.sets.get(key.name, key.namespace)) is None:
            return None
        if is_deleting(machine_set):
            await world.machines_of.wind_up(machine_set)
            return None
        machine_set = await world.hold(machine_set)
        await world.machines_of.adopt(machine_set)
        now = time.time()
        spared = await self._remove(machine_set, now)
        try:
            await self._fill(machine_set)
        except KubeError as error:
            await self._report(machine_set, ("CreateError", f"cannot create a Machine: {error}"), now)
            raise
        braking = f"{len(spared)} broken Machines are not replaced while so many are unwell at once"
        return await self._report(machine_set, ("TooManyUnhealthy", braking) if spared else None, now)

    def _assess(self, machine_set: Object, now: float) -> list[Health]:
        return assess(self._world, machine_set, machine_set["spec"]["minReadySeconds"], now, self._started)

    async def _remove(self, machine_set: Object, now: float) -> list[Health]:
        """Delete surplus and broken Machines. Gives the broken ones that were spared."""
        world, spec = self._world, machine_set["spec"]
        by_name = {Key.of(each).name: each for each in world.machines_of(machine_set)}
        machines = self._assess(machine_set, now)
        going = {each.name for each in health.surplus(machines, spec["replicas"], spec["deletePolicy"])}
        broken, spared = health.broken([each for each in machines if each.name not in going], now)
        for each in broken:
            why = condition(by_name[each.name], "Ready")["message"]
            world.events.warning(machine_set, "Replacing", f"replacing Machine {each.name}: {why}")
        await settle(world.delete(by_name[name]) for name in going | {each.name for each in broken})
        return spared

    async def _fill(self, machine_set: Object) -> None:
        """One Machine goes ahead, so that a template which is refused is refused once."""
        missing = machine_set["spec"]["replicas"] - sum(
            not is_deleting(each) for each in self._world.machines_of(machine_set)
        )
        if missing > 0:
            await self._create(machine_set)
            await settle(self._create(machine_set) for _ in range(missing - 1))

    async def _create(self, machine_set: Object) -> None:
        world, key, template = self._world, Key.of(machine_set), machine_set["spec"]["template"]
        async with self._creating:
            latest = world.sets.get(key.name, key.namespace)
            if not latest or is_deleting(latest) or latest["spec"]["replicas"] < machine_set["spec"]["replicas"]:
                return
            metadata = {
                **{part: dig(template, "metadata", part, default={}) for part in ("labels", "annotations")},
                "ownerReferences": [owner_reference(machine_set)],
                "finalizers": [FINALIZER],
            }
            name = self._free_name(key.name)
            spec = template["spec"] | {"metadata": template["spec"].get("metadata", {}) | {"name": name}}
            await world.create(MACHINE.new(name, key.namespace, metadata=metadata, spec=spec))

    def _free_name(self, prefix: str) -> str:
        while True:
            name = f"{prefix[:57].replace('.', '-')}-{''.join(random.choices(_LETTERS, k=5))}"
            if not self._world.machines_by_node[name] and not self._world.nodes.get(name):
                return name

    async def _report(self, machine_set: Object, error: tuple[str, str] | None, now: float) -> float | None:
        world = self._world
        machines, owned = self._assess(machine_set, now), world.machines_of(machine_set)
        wanted = dig(machine_set, "spec", "template", "metadata", "labels", default={}).items()
        status = counts(machines, len(owned)) | {
            "observedGeneration": machine_set["metadata"]["generation"],
            "fullyLabeledReplicas": sum(wanted <= labels(each).items() for each in owned if not is_deleting(each)),
        }
        if error:
            world.events.warning(machine_set, *error)
            status |= {"errorReason": error[0], "errorMessage": error[1]}
        await world.set_status(machine_set, status)
        await rest(len(owned))
        return health.until_next((moment for each in machines for moment in (each.available_at, each.replace_at)), now)
