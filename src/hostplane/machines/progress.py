"""A MachineDeployment's status: whether it is complete, advancing or stuck."""

import math
from datetime import UTC, datetime

from hostplane.api.machine_sets import DeploymentSpec
from hostplane.kube.kinds import Object
from hostplane.kube.objects import condition, next_condition, timestamp
from hostplane.machines.health import moment
from hostplane.machines.rollout import Bounds

_COMPLETE = "NewMachineSetAvailable"


def next_status(
    deployment: Object, spec: DeploymentSpec, counts: Object, obstacle: str, now: float
) -> tuple[Object, float]:
    """The status, and the moment at which it will count as stuck."""
    before, available = deployment.get("status", {}), counts["availableReplicas"]
    status = counts | {
        "observedGeneration": deployment["metadata"]["generation"],
        "unavailableReplicas": max(spec.replicas - available, 0),
    }
    summary = f"{available} of {spec.replicas} Machines are available"
    waiting = f"{summary}, {counts['updatedReplicas']} up to date" + (f"; {obstacle}" if obstacle else "")
    was_complete = condition(deployment, "Progressing").get("reason") == _COMPLETE
    complete = counts["replicas"] == counts["updatedReplicas"] == available == spec.replicas
    complete = complete and not counts["terminatingReplicas"]
    restarts = _advanced(before, status) or (was_complete and not complete)
    since = timestamp(datetime.fromtimestamp(now, UTC)) if restarts else before["lastProgressTime"]
    deadline = math.inf if complete or spec.paused else moment(since) + (spec.progress_deadline_seconds or math.inf)
    if complete:
        progressing = next_condition(deployment, "Progressing", True, _COMPLETE, summary)
    elif spec.paused:
        progressing = next_condition(deployment, "Progressing", None, "Paused", waiting)
    elif deadline <= now:
        progressing = next_condition(deployment, "Progressing", False, "ProgressDeadlineExceeded", waiting)
    else:
        progressing = next_condition(deployment, "Progressing", True, "MachineSetUpdated", waiting)
    enough = available >= Bounds.of(spec.replicas, spec.strategy.rolling_update).fewest
    reason = "MinimumReplicasAvailable" if enough else "MinimumReplicasUnavailable"
    conditions = [next_condition(deployment, "Available", enough, reason, summary), progressing]
    return status | {"lastProgressTime": since, "conditions": conditions}, deadline


def _advanced(before: Object, after: Object) -> bool:
    if before.get("observedGeneration") != after["observedGeneration"] or "lastProgressTime" not in before:
        return True
    more = any(after[field] > before.get(field, 0) for field in ("readyReplicas", "availableReplicas"))
    return more or _outdated(after) < _outdated(before)


def _outdated(status: Object) -> int:
    return int(status.get("replicas", 0) - status.get("updatedReplicas", 0))
