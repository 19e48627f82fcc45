"""A HostedControlPlane's status, worked out from what a pass found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hostplane.api import reasons
from hostplane.errors import InputError
from hostplane.kube.client import ApiError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig, next_condition
from hostplane.runtimes.runtime import READY, STOPPED, BlockedError, Health

_MESSAGE_LENGTH = 2000
_NAMES_SHOWN = 5


@dataclass
class Findings:
    """A pass fills this in as it goes, so that one that fails halfway still tells what it learned."""

    fields: Object = field(default_factory=dict)
    components: Mapping[str, Health] | None = None
    conditions: dict[str, Health] = field(default_factory=dict)
    """More conditions by type, which have no bearing on Ready. One stays until a pass sets it again."""
    blockers: list[Health] = field(default_factory=list)
    later_blockers: list[Health] = field(default_factory=list)
    activity: Health | None = None
    undecided: bool = False
    """Whether an answer is on its way, and will start another pass."""

    def block(self, reason: str, message: str) -> None:
        """Name a cause that matters more than any component's state."""
        self.blockers.append(Health(False, reason, message))

    def wait_for(self, health: Health) -> None:
        """Name a cause that matters only once the components are well."""
        self.later_blockers.append(health)

    def busy(self, reason: str, message: str) -> None:
        """Name a sequence that is under way, in which components are expected to be starting."""
        self.activity = self.activity or Health(False, reason, message)

    def verdict(self) -> Health | None:
        # A component may be starting only because it waits for one that cannot.
        components = sorted((self.components or {}).values(), key=lambda each: each.reason == "Starting")
        every = [*self.blockers, *components, *self.later_blockers]
        first = next((each for each in every if not each.ready), None)
        if self.activity and (first is None or first.reason == "Starting"):
            return self.activity
        return first or (None if self.undecided else READY)


def reason_of(error: Exception) -> str:
    match error:
        case BlockedError():
            return error.reason
        case InputError():
            return reasons.INVALID_SPEC
        case ApiError(status=403):
            return "Forbidden"
    return "Error"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)


def condition_type(component: str) -> str:
    return component.title().replace("-", "") + "Ready"


def next_status(resource: Object, findings: Findings, verdict: Health) -> Object:
    """Conditions of other controllers stay, as do the components' if this pass did not reach them."""
    before = dig(resource, "status", default={})
    components = {condition_type(name): each for name, each in (findings.components or {}).items()}
    stopped = {type_: each._replace(ready=False) for type_, each in components.items() if each == STOPPED}
    healths = {"Ready": verdict} | components | stopped | findings.conditions
    own = [
        next_condition(resource, type_, h.ready, h.reason, h.message[:_MESSAGE_LENGTH]) for type_, h in healths.items()
    ]
    kept = [
        each
        for each in before.get("conditions", [])
        if each["type"] not in healths and (findings.components is None or not each["type"].endswith("Ready"))
    ]
    observed = {"observedGeneration": resource["metadata"]["generation"], "conditions": own + kept}
    return {key: value for key, value in (before | findings.fields | observed).items() if value is not None}
