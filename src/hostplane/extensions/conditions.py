"""An installation's conditions, worked out from what care has found."""

from collections.abc import Iterable, Mapping

from hostplane.api.extensions import CONDITIONS
from hostplane.extensions.failures import Verdict
from hostplane.extensions.marks import Ref
from hostplane.extensions.world import Progress
from hostplane.kube.kinds import Object
from hostplane.kube.objects import condition, dig, is_deleting, next_condition, timestamp

_MESSAGE_LENGTH = 2000
_INITIAL = Verdict(None, "ConditionInitialized", "not looked at yet")

Verdicts = dict[str, Verdict | None]
"""By condition type. None leaves a condition as it is."""

_AWAY = Verdict(None, "ClusterNotServing", "the cluster is asleep, paused or down, and is left alone until it serves")


def away(installation: Object) -> Verdicts:
    waiting = Verdict(False, "DeletionPending", _AWAY.message) if is_deleting(installation) else None
    return {"Installed": waiting, "Healthy": _AWAY, "Progressing": _AWAY}


def installed(progress: Progress, failures: list[str], *, recorded: bool, deleting: bool) -> Verdict | None:
    if deleting:
        removing = progress.setback and progress.setback.reason.startswith("Deletion")
        return progress.setback if removing else Verdict(False, "DeletionPending", "it is being uninstalled")
    if progress.setback or not progress.generation:
        return progress.setback
    if not recorded:
        return Verdict(False, "InstallationPending", "no valid version of the chart has been installed")
    if failures:
        return Verdict(False, "InstallationPending", failures[0])
    return Verdict(True, "InstallationSuccessful", "all of the chart's objects are applied")


def health(seen: Mapping[Ref, Object | None] | None) -> Verdicts:
    """`seen` holds summaries, and is None if nothing is installed."""
    if seen is None:
        return {
            "Healthy": Verdict(False, "ControllerNotHealthy", "it is not installed"),
            "Progressing": Verdict(True, "ControllerNotRolledOut", "it is not installed"),
        }
    ailing = _first(f"{ref}: {found['ailment'] if found else 'missing'}" for ref, found in seen.items() if _ails(found))
    rolling = _first(f"{ref}: {found['rollout']}" for ref, found in seen.items() if found and found["rollout"])
    return {
        "Healthy": Verdict(False, "ControllerNotHealthy", ailing)
        if ailing
        else Verdict(True, "ControllerHealthy", "all of its objects are healthy"),
        "Progressing": Verdict(True, "ControllerNotRolledOut", rolling)
        if rolling
        else Verdict(False, "ControllerRolledOut", "all of its objects are rolled out"),
    }


def required(users: Iterable[Ref | None], *, complete: bool) -> Verdict | None:
    if found := min(filter(None, users), default=None):
        return Verdict(True, "ExtensionObjectsExist", f"{found} needs the extension")
    return Verdict(False, "NoExtensionObjects", "no object needs the extension") if complete else None


def next_status(installation: Object, verdicts: Verdicts, generation: int) -> Object:
    before = dig(installation, "status", default={})
    others = [each for each in before.get("conditions", []) if each["type"] not in CONDITIONS]
    own = [_next(installation, type_, verdicts.get(type_)) for type_ in CONDITIONS]
    return dict(before) | {"conditions": own + others} | ({"observedGeneration": generation} if generation else {})


def _next(installation: Object, type_: str, verdict: Verdict | None) -> Object:
    before = condition(installation, type_)
    if before and verdict is None:
        return before
    holds, reason, message = verdict or _INITIAL
    after = next_condition(installation, type_, holds, reason, message[:_MESSAGE_LENGTH])
    return before if after.items() <= before.items() else after | {"lastUpdateTime": timestamp()}


def _ails(found: Object | None) -> bool:
    return found is None or bool(found["ailment"])


def _first(causes: Iterable[str]) -> str:
    return next(iter(causes), "")
