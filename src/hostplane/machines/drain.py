"""Moving pods off a Node whose Machine was deleted."""

import itertools
import time

from hostplane.api.machines import DRAIN_TIMEOUT, SKIP_DRAIN
from hostplane.kube import kinds, selectors
from hostplane.kube.client import ApiError, Client, ConflictError, NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, dig, is_deleting, is_true, labels
from hostplane.kube.tasks import settle
from hostplane.machines import health
from hostplane.machines.world import World, owner_of, uid

_SKIP_EVICTION = "kubermatic.io/skip-eviction"
_CORDON = "node.kubernetes.io/unschedulable"
_STUCK_AFTER = 60  # seconds past its grace period, after which a pod is held by a finalizer and no longer runs
_NAMED = 3


def reason_to_skip(world: World, machine: Object, node: Object) -> str | None:
    if any(SKIP_DRAIN in annotations(each) for each in world.lineage(machine)) or _SKIP_EVICTION in annotations(node):
        return "an annotation says so"
    if not is_true(node, "Ready"):
        return "the Node is not Ready"
    if age(machine) > health.timeout(machine, DRAIN_TIMEOUT):
        return "it has taken too long"
    if not _has_refuge(world):
        return "there is no other Node, and none is on its way"
    return None


def age(machine: Object) -> float:
    return time.time() - health.moment(machine["metadata"]["deletionTimestamp"])


async def step(world: World, machine: Object, node: Object) -> str | None:
    """Cordon, and ask each pod to leave. Gives what is still to wait for, or None."""
    if not dig(node, "spec", "unschedulable"):
        await world.patch(node, {"spec": {"unschedulable": True}})
    began = machine["metadata"]["deletionTimestamp"]
    pods = [pod for pod in await _pods_on(world.client, Key.of(node).name) if must_leave(pod, began, time.time())]
    refusals = await settle(_evict(world.client, pod) for pod in pods if not is_deleting(pod))
    if blocked := [each for each in refusals if each]:
        named = await settle(_explain(world.client, *each) for each in blocked[:_NAMED])
        return "; ".join(named) + _more(len(blocked))
    if pods:
        return f"waiting for pods to stop: {', '.join(str(Key.of(pod)) for pod in pods[:_NAMED])}{_more(len(pods))}"
    return None


async def forget_pods(client: Client, node_name: str) -> None:
    """For a Node whose instance is gone. Kubernetes would keep its pods, and their endpoints, for another minute."""

    async def forget(pod: Object) -> None:
        key = Key.of(pod)
        await client.delete(kinds.POD, key.name, key.namespace, gracePeriodSeconds=0, preconditions={"uid": uid(pod)})

    await settle(map(forget, await _pods_on(client, node_name)))


def must_leave(pod: Object, began: str, now: float) -> bool:
    finished = dig(pod, "status", "phase") in ("Succeeded", "Failed")
    tied = owner_of(pod).get("kind") == "DaemonSet" or "kubernetes.io/config.mirror" in annotations(pod)
    stuck = is_deleting(pod) and now > health.moment(pod["metadata"]["deletionTimestamp"]) + _STUCK_AFTER
    # Such a pod would come back as often as it was evicted.
    returned = pod["metadata"]["creationTimestamp"] > began and any(
        each.get("key", _CORDON) == _CORDON and each.get("effect", "NoSchedule") == "NoSchedule"
        for each in dig(pod, "spec", "tolerations", default=[])
    )
    return not (finished or tied or stuck or returned)


def _has_refuge(world: World) -> bool:
    """Whether pods have anywhere to go, now or soon. If not, a budget would hold the Machine and protect nothing."""
    topmost = itertools.chain(
        world.deployments.values(),
        (each for each in world.sets.values() if not world.sets_of.parent(each)),
        (each for each in world.machines.values() if not world.machines_of.parent(each)),
    )
    return any(each["spec"].get("replicas", 1) and not is_deleting(each) for each in topmost) or any(
        not dig(node, "spec", "unschedulable") and not world.machines_by_node[Key.of(node).name]
        for node in world.nodes.values()
    )


async def _pods_on(client: Client, node_name: str) -> list[Object]:
    return await client.list_all(kinds.POD, fields=f"spec.nodeName={node_name}")


async def _evict(client: Client, pod: Object) -> tuple[Object, ApiError] | None:
    key = Key.of(pod)
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": key._asdict(),
        "deleteOptions": {"preconditions": {"uid": uid(pod)}},
    }
    try:
        await client.send("POST", kinds.POD.path(key.name, key.namespace, "eviction"), eviction)
    except (NotFoundError, ConflictError):
        return None
    except ApiError as refusal:
        return pod, refusal
    return None


async def _explain(client: Client, pod: Object, refusal: ApiError) -> str:
    if refusal.status == 429:
        for budget in await client.list_all(kinds.DISRUPTION_BUDGET, Key.of(pod).namespace):
            selector = dig(budget, "spec", "selector")
            if selector is not None and selectors.matches(selector, labels(pod)):
                return f"pod {Key.of(pod)} is held by the PodDisruptionBudget {Key.of(budget).name}"
    return f"pod {Key.of(pod)} cannot be evicted: {refusal}"


def _more(count: int) -> str:
    return f" (and {count - _NAMED} more)" if count > _NAMED else ""
