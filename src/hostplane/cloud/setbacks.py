"""Keeping one bad item from spoiling a batch: finding it, and leaving it out for a while."""

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass

from hostplane.azure.errors import ArmError

_FIRST_WAIT, _LONGEST_WAIT = 2.0, 300.0


async def sift(groups: Sequence[Sequence[str]], attempt: Callable[[set[str]], Awaitable[None]]) -> dict[str, ArmError]:
    """The items that Azure rejects, found by halving. All the others have been applied when this returns.

    `attempt` is given the items to leave out. If Azure rejects it with all of them left out, no item is to blame.
    """
    left_out = {item for group in groups for item in group}
    await attempt(set(left_out))
    rejected = {}
    pending = [group for group in reversed(groups) if group]
    while pending:
        group = pending.pop()
        try:
            await attempt(left_out.difference(group))
        except ArmError as error:
            if not is_rejection(error):
                raise
            if len(group) == 1:
                rejected[group[0]] = error
            else:
                pending += [group[len(group) // 2 :], group[: len(group) // 2]]
        else:
            left_out.difference_update(group)
    return rejected


def is_rejection(error: ArmError) -> bool:
    """Whether the content of a write may be at fault. A 403 can be about a subnet or an IP that the write links to."""
    return error.invalid or error.code in ("LinkedAuthorizationFailed", "RequestDisallowedByPolicy")


@dataclass
class _Setback:
    wish: object
    wait: float
    until: float


class Setbacks:
    """Items that failed. Each sits out a time that doubles, or until it asks for something else."""

    def __init__(self) -> None:
        self._items: dict[str, _Setback] = {}

    def note(self, item: str, wish: object) -> None:
        before = self._items.get(item)
        wait = min(before.wait * 2, _LONGEST_WAIT) if before and before.wish == wish else _FIRST_WAIT
        self._items[item] = _Setback(wish, wait, time.monotonic() + wait)

    def holds(self, item: str, wish: object) -> bool:
        setback = self._items.get(item)
        return setback is not None and setback.wish == wish and time.monotonic() < setback.until

    def keep(self, items: Collection[str]) -> None:
        self._items = {item: setback for item, setback in self._items.items() if item in items}

    def next_due(self, latest: float) -> float:
        """Seconds until the first is worth another try."""
        return min([latest, *(setback.until - time.monotonic() + 0.01 for setback in self._items.values())])
