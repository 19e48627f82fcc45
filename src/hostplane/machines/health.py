"""How well a set's Machines are: which count as available, which go first, and which are replaced."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

from hostplane import durations
from hostplane.api.machines import DELETE_FIRST, JOIN_TIMEOUT, NOT_READY_TIMEOUT, TIMEOUTS
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import annotations, condition, dig
from hostplane.machines import nodes

# Reasons of a Machine's Ready condition.
JOINING, NODE_GONE, INSTANCE_LOST = "Joining", "NodeGone", "InstanceLost"

_BRAKE_PERCENT = 40


class State(IntEnum):
    """From worst to best."""

    LOST = 0
    FAILED = 1
    WITHOUT_NODE = 2
    NOT_READY = 3
    READY = 4
    AVAILABLE = 5


@dataclass(frozen=True)
class Health:
    name: str
    state: State
    created: float = 0
    marked: bool = False
    available_at: float = math.inf
    replace_at: float = math.inf


def assess(machine: Object, node: Object | None, min_ready: float, now: float, watched_since: float) -> Health:
    """Time before `watched_since` is not held against it: while a control plane is down, no Node can report."""
    ready = condition(machine, "Ready")
    since = moment(ready.get("lastTransitionTime") or machine["metadata"]["creationTimestamp"])
    available_at = replace_at = math.inf
    if ready.get("status") == "True" and node and nodes.trouble(node) is None:
        available_at = since + min_ready + 1 if min_ready else 0  # timestamps are rounded down to the second
        state = State.AVAILABLE if available_at <= now else State.READY
    elif dig(machine, "status", "errorReason"):
        state = State.LOST if ready.get("reason") == INSTANCE_LOST else State.FAILED
    else:
        state = State.NOT_READY if node else State.WITHOUT_NODE
    if ready.get("status") == "False":
        limit = JOIN_TIMEOUT if ready.get("reason") == JOINING else NOT_READY_TIMEOUT
        replace_at = max(since, watched_since) + timeout(machine, limit)
    created, marked = moment(machine["metadata"]["creationTimestamp"]), bool(annotations(machine).get(DELETE_FIRST))
    return Health(machine["metadata"]["name"], state, created, marked, available_at, replace_at)


def surplus(machines: Sequence[Health], size: int, policy: str) -> list[Health]:
    """Those that go for the set to have `size`. Names end at random, which is all the chance that Random needs."""
    direction = {"Random": 0, "Oldest": 1, "Newest": -1}[policy]
    ranked = sorted(machines, key=lambda each: (not each.marked, each.state, direction * each.created, each.name))
    return ranked[: max(len(machines) - size, 0)]


def broken(machines: Sequence[Health], now: float) -> tuple[list[Health], list[Health]]:
    """Those to replace, and those that are spared because so many are unwell that the cause must lie elsewhere."""
    lost = [each for each in machines if each.state == State.LOST]
    unwell = [each for each in machines if State.LOST < each.state < State.READY]
    overdue = [each for each in unwell if each.replace_at <= now]
    if len(unwell) > max(len(machines) * _BRAKE_PERCENT // 100, 1):
        return lost, overdue
    return lost + overdue, []


def until_next(moments: Iterable[float], now: float) -> float | None:
    """Seconds to the first that is still to come."""
    return min((each - now for each in moments if now < each < math.inf), default=None)


def timeout(machine: Object, annotation: str) -> float:
    seconds = durations.parse(TIMEOUTS[annotation])
    with suppress(InputError):  # a later change of annotations is not seen by the webhook
        seconds = durations.parse(annotations(machine).get(annotation, ""))
    return seconds if seconds > 0 else math.inf


def moment(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
