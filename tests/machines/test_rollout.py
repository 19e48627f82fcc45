from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostplane.api.machine_sets import RollingUpdate
from hostplane.machines import rollout
from hostplane.machines.rollout import Bounds, Group

amounts = st.integers(0, 4) | st.integers(0, 100).map("{}%".format)
strategies = st.builds(RollingUpdate, amounts, amounts)
counts = st.integers(0, 12)
bounds = st.builds(Bounds.of, counts, strategies)


@st.composite
def groups(draw):
    live = draw(counts)
    return Group(draw(counts), live, draw(st.integers(0, live)), draw(st.integers(0, 3)))


fleets = st.lists(groups() | st.just(Group(0)), min_size=1, max_size=4)


def resized(fleet, sizes):
    return [replace(group, size=size) for group, size in zip(fleet, sizes, strict=True)]


def kept_available(fleet):
    return sum(min(group.size, group.available) for group in fleet)


def instances(fleet):
    return sum(group.live + group.leaving for group in fleet)


def acted(group):
    """After its set has made or deleted Machines."""
    return Group(group.size, group.size, min(group.available, group.size), group.footprint - group.size)


def settled(group):
    return Group(group.size, group.size, group.size)


@pytest.mark.parametrize(
    ("replicas", "surge", "unavailable", "most", "fewest"),
    [(10, "25%", "25%", 13, 8), (3, 1, 0, 4, 3), (3, 0, "10%", 3, 2), (2, 0, 5, 2, 0), (0, 1, 0, 0, 0)],
)
def test_bounds(replicas, surge, unavailable, most, fewest):
    assert Bounds.of(replicas, RollingUpdate(surge, unavailable)) == Bounds(replicas, most, fewest)


@settings(max_examples=300)
@given(fleets, bounds, st.sampled_from([rollout.roll, rollout.scale]))
def test_from_any_state_a_step_keeps_both_limits(fleet, limits, decide):
    after = resized(fleet, decide(fleet, limits))
    assert all(group.size >= 0 for group in after)
    assert sum(group.size for group in after) <= limits.most
    assert kept_available(after) >= min(kept_available(fleet), limits.fewest)
    if sum(group.footprint > 0 for group in after) > 1:
        before = sum(group.footprint for group in fleet)
        assert sum(group.footprint for group in after) <= max(before, limits.most)


@given(fleets, bounds)
def test_a_rollout_finishes_with_old_sets_only_ever_shrinking(fleet, limits):
    for _ in range(60):
        sizes = rollout.roll(fleet, limits)
        assert all(size <= group.size for size, group in zip(sizes[:-1], fleet, strict=False))
        *old, new = resized(fleet, sizes)
        fleet = [*(replace(acted(group), leaving=0) for group in old), settled(new)]  # old broken ones stay broken
    assert [group.size for group in fleet] == [0] * len(old) + [limits.replicas]


events = st.tuples(st.sampled_from(["decide", "decide", "act", "join", "go", "scale", "edit"]), counts)


@settings(max_examples=200)
@given(counts, strategies, st.lists(events, min_size=20, max_size=80))
def test_limits_hold_in_any_order_of_events_also_when_scaled_midway(replicas, strategy, history):
    """Scaling moves a limit past the fleet, which may then only come closer to it."""
    fleet, limits = [Group(replicas, replicas, replicas), Group(0)], Bounds.of(replicas, strategy)
    ceiling, floor = limits.most, limits.fewest
    for event, number in history:
        index = number % len(fleet)
        group = fleet[index]
        match event:
            case "decide":
                fleet = resized(fleet, rollout.roll(fleet, limits))
            case "act":
                fleet[index] = acted(group)
            case "join":
                fleet[index] = replace(group, available=min(group.available + 1, group.live))
            case "go":
                fleet[index] = replace(group, leaving=max(group.leaving - 1, 0))
            case "scale":
                limits = Bounds.of(number, strategy)
            case "edit":
                fleet.append(Group(0))
        rolling = any(each.footprint for each in fleet[:-1])
        assert not rolling or instances(fleet) <= max(ceiling, limits.most)
        assert sum(each.available for each in fleet) >= min(floor, limits.fewest)
        ceiling, floor = sum(each.footprint for each in fleet), kept_available(fleet)


def test_a_draining_machine_uses_up_the_surge():
    limits = Bounds(3, 4, 3)
    assert rollout.roll([Group(2, 2, 2, leaving=1), Group(1, 1, 1)], limits) == [2, 1]
    assert rollout.roll([Group(2, 2, 2), Group(1, 1, 1)], limits) == [2, 2]


def test_broken_old_machines_stay_until_new_ones_work():
    assert rollout.roll([Group(3, 3, 0), Group(1, 1, 0)], Bounds(3, 4, 3)) == [3, 1]
    assert rollout.roll([Group(3, 3, 0), Group(1, 1, 1)], Bounds(3, 4, 3)) == [2, 1]


def test_scaling_a_stuck_rollout_down_keeps_what_works():
    assert rollout.roll([Group(8, 8, 8), Group(5, 5, 0)], Bounds(2, 3, 2)) == [2, 1]


def test_while_paused_growth_goes_to_the_set_that_works():
    assert rollout.scale([Group(3, 3, 3), Group(1, 1, 0)], Bounds(6, 7, 6)) == [5, 1]
    assert rollout.scale([Group(3, 3, 3), Group(1, 1, 1)], Bounds(0, 0, 0)) == [0, 0]
    assert rollout.scale([Group(0), Group(0)], Bounds(2, 3, 2)) == [0, 2]
