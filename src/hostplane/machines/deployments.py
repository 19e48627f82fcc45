"""The MachineDeployment controller."""

import time

from hostplane.api import model
from hostplane.api.machine_sets import DeploymentSpec
from hostplane.api.machines import MACHINE_SET
from hostplane.kube.applier import digest
from hostplane.kube.client import ConflictError, KubeError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, condition, dig, is_deleting, is_true, labels, owner_reference
from hostplane.kube.queue import Queue
from hostplane.kube.tasks import settle
from hostplane.machines import health, progress, rollout, sets
from hostplane.machines.health import State
from hostplane.machines.rollout import Bounds, Group
from hostplane.machines.world import FINALIZER, World, follow, uid

TEMPLATE_HASH = "machine-template-hash"
REVISION = "machinedeployment.clusters.k8s.io/revision"


class Deployments:
    def __init__(self, world: World) -> None:
        self.queue = Queue("machinedeployments", self._reconcile, workers=8)
        self._world = world
        follow(world.deployments, self.queue)
        world.sets.on_touch(self._set_changed)
        world.machines.on_touch(self._machine_changed)

    def _set_changed(self, machine_set: Object) -> None:
        for key in self._world.sets_of.concerned(machine_set):
            self.queue.add(key)

    def _machine_changed(self, machine: Object) -> None:
        if machine_set := self._world.machines_of.parent(machine):
            self._set_changed(machine_set)

    async def _reconcile(self, key: Key) -> float | None:
        world = self._world
        if (deployment := world.deployments.get(key.name, key.namespace)) is None:
            return None
        if is_deleting(deployment):
            await world.sets_of.wind_up(deployment)
            return None
        deployment = await world.hold(deployment)
        await world.sets_of.adopt(deployment)
        spec, now = model.read(deployment["spec"], DeploymentSpec, "spec"), time.time()
        try:
            await self._resize(deployment, spec, now)
        except ConflictError:
            raise
        except KubeError as error:
            await self._report(deployment, spec, now, f"cannot write its MachineSets: {error}")
            raise
        return await self._report(deployment, spec, now)

    def _sets(self, deployment: Object) -> tuple[list[Object], Object | None]:
        """The old ones, oldest first, and the one with today's template."""
        owned = sorted(self._world.sets_of(deployment), key=lambda each: (_revision(each), uid(each)))
        current = next((each for each in reversed(owned) if not is_deleting(each) and _is_of(each, deployment)), None)
        return [each for each in owned if each is not current], current

    async def _resize(self, deployment: Object, spec: DeploymentSpec, now: float) -> None:
        world = self._world
        old, current = self._sets(deployment)
        present = [*old, current] if current else old
        if not all(map(_has_acted, present)):
            return  # it may still be making Machines for an earlier size, and its status will wake us
        groups = [self._group(each, spec, now, is_old=each is not current) for each in present]
        bounds = Bounds.of(spec.replicas, spec.strategy.rolling_update)
        if spec.paused:
            await settle(
                self._set_size(*pair, spec) for pair in zip(present, rollout.scale(groups, bounds), strict=True)
            )
            return
        sizes = rollout.roll(groups if current else [*groups, Group(0)], bounds)
        revision = max(max(map(_revision, old), default=0) + 1, _revision(current) if current else 0)
        marks = {"metadata": {"annotations": {REVISION: str(revision)}}}
        if current is None:
            made = await world.create(_new_set(deployment, sizes[-1], revision))
            world.events.normal(deployment, "Created", f"created MachineSet {Key.of(made).name}")
        await settle(self._set_size(*pair, spec) for pair in zip(present, sizes, strict=False))
        await settle(world.patch(each, marks) for each in (current, deployment) if each and _revision(each) != revision)
        empty = [
            each for each, group in zip(old, groups, strict=False) if not group.footprint and not is_deleting(each)
        ]
        await settle(map(world.delete, empty[: max(len(empty) - spec.revision_history_limit, 0)]))

    def _group(self, machine_set: Object, spec: DeploymentSpec, now: float, *, is_old: bool) -> Group:
        total = len(self._world.machines_of(machine_set))
        if is_deleting(machine_set):
            return Group(0, leaving=total)
        machines = sets.assess(self._world, machine_set, spec.min_ready_seconds, now)
        # A marked Machine goes before broken ones do, so an old set cannot be counted on to keep it.
        available = sum(each.state == State.AVAILABLE and not (is_old and each.marked) for each in machines)
        return Group(machine_set["spec"]["replicas"], len(machines), available, total - len(machines))

    async def _set_size(self, machine_set: Object, size: int, spec: DeploymentSpec) -> None:
        wanted = {"replicas": size, "minReadySeconds": spec.min_ready_seconds}
        differs = any(machine_set["spec"][field] != value for field, value in wanted.items())
        if differs and not is_deleting(machine_set):
            await self._world.patch(machine_set, {"spec": wanted})

    async def _report(self, deployment: Object, spec: DeploymentSpec, now: float, failure: str = "") -> float | None:
        world = self._world
        owned, current = world.sets_of(deployment), self._sets(deployment)[1]
        machines = [machine for each in owned for machine in world.machines_of(each)]
        healths = [one for each in owned for one in sets.assess(world, each, spec.min_ready_seconds, now)]
        updated = sum(not is_deleting(each) for each in world.machines_of(current)) if current else 0
        counts = sets.counts(healths, len(machines)) | {"updatedReplicas": updated}
        status, deadline = progress.next_status(deployment, spec, counts, failure or _obstacle(owned, machines), now)
        if (progressing := condition({"status": status}, "Progressing"))["status"] == "False":
            world.events.warning(deployment, progressing["reason"], progressing["message"])
        await world.set_status(deployment, status)
        await sets.rest(len(machines))
        return health.until_next([deadline, *(each.available_at for each in healths)], now)


def _obstacle(machine_sets: list[Object], machines: list[Object]) -> str:
    """The likeliest reason why a deployment is not complete."""
    for each in machine_sets:
        if message := dig(each, "status", "errorMessage"):
            return f"MachineSet {Key.of(each).name}: {message}"
    waiting = [each for each in machines if not is_true(each, "Ready") and condition(each, "Ready")]
    if not waiting:
        return ""
    first = min(waiting, key=lambda each: (not dig(each, "status", "errorReason"), not is_deleting(each), Key.of(each)))
    return f"Machine {Key.of(first).name}: {condition(first, 'Ready')['message']}"


def _has_acted(machine_set: Object) -> bool:
    observed = dig(machine_set, "status", "observedGeneration")
    return is_deleting(machine_set) or bool(observed == machine_set["metadata"]["generation"])


def _revision(obj: Object) -> int:
    text = annotations(obj).get(REVISION, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _hash(owner: Object) -> str:
    template = owner["spec"]["template"]
    metadata = template.get("metadata", {})
    own_labels = {key: value for key, value in metadata.get("labels", {}).items() if key != TEMPLATE_HASH}
    return digest([own_labels, metadata.get("annotations", {}), template["spec"]])[:10]


def _is_of(machine_set: Object, deployment: Object) -> bool:
    """The label settles it even if something has altered the set's template, which would else be made endlessly."""
    return _hash(deployment) in (labels(machine_set).get(TEMPLATE_HASH), _hash(machine_set))


def _new_set(deployment: Object, size: int, revision: int) -> Object:
    key, spec, mark = Key.of(deployment), deployment["spec"], {TEMPLATE_HASH: _hash(deployment)}
    template, selector = spec["template"], spec["selector"]
    set_labels = dig(template, "metadata", "labels", default={}) | mark
    # The same name on every attempt, so that a write with no answer cannot make two. It leaves room for a Machine's.
    name = f"{key.name[:46].rstrip('.')}-{digest([uid(deployment), revision, mark])[:10]}"
    return MACHINE_SET.new(
        name,
        key.namespace,
        metadata={
            "labels": set_labels,
            "annotations": {REVISION: str(revision)},
            "ownerReferences": [owner_reference(deployment)],
            "finalizers": [FINALIZER],
        },
        spec={
            "replicas": size,
            "minReadySeconds": spec["minReadySeconds"],
            "selector": selector | {"matchLabels": selector.get("matchLabels", {}) | mark},
            "template": template | {"metadata": template.get("metadata", {}) | {"labels": set_labels}},
        },
    )
