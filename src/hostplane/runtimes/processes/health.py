"""What the supervisor's word on a program means for its cluster."""

import asyncio
from contextlib import aclosing

from hostplane.api import reasons
from hostplane.errors import HostplaneError
from hostplane.programs.program import State
from hostplane.programs.supervision import Supervision
from hostplane.runtimes.runtime import READY, Health

_START_SECONDS = 240


def health_of(name: str, state: State) -> Health:
    if state.ready:
        return READY
    reason = reasons.COMPONENT_FAILING if state.crashes > 1 else "Starting"
    return Health(False, reason, f"{name} {state.problem or 'is starting'}".removesuffix(": "))


async def until_ready(supervision: Supervision, group: str, *names: str) -> None:
    """Wait for these programs of the group, or for all. Fails as soon as one of them keeps crashing."""
    unready: list[Health] = []
    try:
        async with asyncio.timeout(_START_SECONDS), aclosing(supervision.watch(group)) as updates:
            async for states in updates:
                healths = (health_of(name, states[group][name]) for name in names or states[group])
                unready = [each for each in healths if not each.ready]
                if failing := [each for each in unready if each.reason == reasons.COMPONENT_FAILING]:
                    raise HostplaneError(failing[0].message)
                if not unready:
                    return
    except TimeoutError:
        causes = "; ".join(each.message for each in unready)
        raise HostplaneError(f"gave up after {_START_SECONDS}s: {causes}") from None
