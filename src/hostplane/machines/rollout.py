"""How large each of a deployment's sets should be next."""

from collections.abc import Sequence
from dataclasses import dataclass

from hostplane.api.machine_sets import RollingUpdate


@dataclass(frozen=True)
class Group:
    """One set. When it shrinks, it gives up its unavailable Machines first."""

    size: int
    live: int = 0
    """Machines that are not being deleted."""
    available: int = 0
    leaving: int = 0
    """Machines that are being drained or deleted. They still cost money and quota, so they count against the surge."""

    @property
    def footprint(self) -> int:
        return max(self.size, self.live) + self.leaving


@dataclass(frozen=True)
class Bounds:
    replicas: int
    most: int
    """Machines of any kind."""
    fewest: int
    """Available Machines."""

    @classmethod
    def of(cls, replicas: int, rolling: RollingUpdate) -> "Bounds":
        surge = _amount(rolling.max_surge, replicas, round_up=True)
        unavailable = _amount(rolling.max_unavailable, replicas, round_up=False) or (0 if surge else 1)
        return cls(replicas, replicas + surge if replicas else 0, max(replicas - unavailable, 0))


def roll(groups: Sequence[Group], bounds: Bounds) -> list[int]:
    """The sizes after one step towards the last group. The others come oldest first."""
    *old, new = groups
    if not any(group.footprint for group in old):
        return [0] * len(old) + [bounds.replicas]
    sizes = [group.size for group in old] + [min(new.size + _room(groups, bounds), bounds.replicas)]
    # Even broken old Machines go only as new ones prove themselves: they may recover, and the new template may be bad.
    surplus = sum(sizes[:-1]) + min(new.available, sizes[-1]) - bounds.fewest
    _shrink(sizes, groups, range(len(old)), surplus, bounds)
    _shrink(sizes, groups, range(len(groups))[::-1], sum(sizes) - bounds.most, bounds)
    return sizes


def scale(groups: Sequence[Group], bounds: Bounds) -> list[int]:
    """The sizes while rollouts are paused. Growth goes to the group that works best, and else to the last."""
    sizes = [group.size for group in groups]
    if not groups:
        return sizes
    best = max(range(len(groups)), key=lambda index: (sizes[index] > 0, groups[index].available, index))
    if not any(group.footprint for index, group in enumerate(groups) if index != best):
        sizes[best] = bounds.replicas
        return sizes
    sizes[best] += min(max(bounds.replicas - sum(sizes), 0), _room(groups, bounds))
    limit = bounds.most if sum(map(bool, sizes)) > 1 else bounds.replicas
    _shrink(sizes, groups, range(len(groups))[::-1], sum(sizes) - limit, bounds)
    return sizes


def _room(groups: Sequence[Group], bounds: Bounds) -> int:
    return max(bounds.most - sum(group.footprint for group in groups), 0)


def _shrink(sizes: list[int], groups: Sequence[Group], order: range, count: int, bounds: Bounds) -> None:
    """Take up to `count` off `sizes`: unavailable Machines, then as many available ones as can be spared."""
    for index in order:
        cut = max(min(sizes[index] - groups[index].available, count), 0)
        sizes[index], count = sizes[index] - cut, count - cut
    available = sum(min(group.available, size) for group, size in zip(groups, sizes, strict=True))
    count = min(count, available - bounds.fewest)
    for index in order:
        cut = max(min(sizes[index], count), 0)
        sizes[index], count = sizes[index] - cut, count - cut


def _amount(value: int | str, replicas: int, *, round_up: bool) -> int:
    if isinstance(value, int):
        return value
    return (int(value.removesuffix("%")) * replicas + (99 if round_up else 0)) // 100
