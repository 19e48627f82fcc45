"""The decision that replaces an etcd member, and the reading of etcd's last words."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostplane.operator.etcd_healing import Data, Member, Move, Seat, diagnose, next_move

NAMES = ("etcd-0", "etcd-1", "etcd-2")
WELL = Member(Data.PRESUMED_GOOD, Seat.VOTER, healthy=True, revision="now")
PASSIVE = (Move.DONE, Move.WAIT, Move.WAIT_FOR_QUORUM)

members = st.builds(
    Member, st.sampled_from(Data), st.sampled_from(Seat), st.booleans(), st.sampled_from(["now", "next"])
).filter(lambda each: not each.healthy or each.data in (Data.PRESUMED_GOOD, Data.DISOWNED))
clusters = st.fixed_dictionaries(dict.fromkeys(NAMES, st.one_of(st.just(WELL), members)))


@given(clusters)
def test_it_acts_only_while_both_others_are_healthy_voters(cluster):
    patient, move = next_move(cluster)
    if move not in PASSIVE:
        assert all(each.healthy and each.seat is Seat.VOTER for name, each in cluster.items() if name != patient)


@given(clusters)
def test_data_goes_only_after_its_member_has_left_and_only_if_it_is_bad_or_given_up(cluster):
    patient, move = next_move(cluster)
    if move is Move.DISCARD:
        assert cluster[patient].seat in (Seat.NONE, Seat.INVITED)
    if move in (Move.DISCARD, Move.REMOVE):
        assert cluster[patient].data is not Data.PRESUMED_GOOD


@given(clusters)
def test_a_member_without_data_starts_only_as_a_new_learner(cluster):
    patient, move = next_move(cluster)
    if move is Move.START:
        assert cluster[patient].seat is Seat.INVITED
    if move is Move.PROMOTE:
        assert (cluster[patient].seat, cluster[patient].data) == (Seat.LEARNER, Data.PRESUMED_GOOD)


def test_corruption_that_only_a_new_image_or_flag_reports_is_not_believed():
    suspect = Member(Data.CORRUPT, Seat.VOTER, healthy=False, revision="next")
    assert next_move({"etcd-0": WELL, "etcd-1": WELL, "etcd-2": suspect}) == ("", Move.DONE)


def test_a_member_that_is_down_goes_before_one_whose_claim_was_deleted():
    down = Member(Data.EMPTY, Seat.VOTER, healthy=False, revision="now")
    assert next_move(dict(zip(NAMES, [replace(WELL, data=Data.DISOWNED), WELL, down], strict=True)))[0] == "etcd-2"


def after(move, member):
    """What etcd and Kubernetes make of a move."""
    return {
        Move.REMOVE: replace(member, seat=Seat.NONE, healthy=False),
        Move.DISCARD: replace(member, data=Data.EMPTY, healthy=False),
        Move.INVITE: replace(member, seat=Seat.INVITED),
        Move.START: replace(member, seat=Seat.LEARNER, data=Data.PRESUMED_GOOD),
        Move.PROMOTE: WELL,
    }[move]


@given(st.sampled_from(NAMES), st.lists(st.sampled_from([None, Data.EMPTY, Data.CORRUPT, Data.DISOWNED]), max_size=12))
def test_it_ends_well_however_often_the_data_is_lost_on_the_way(patient, accidents):
    cluster = dict.fromkeys(NAMES, WELL)
    for accident in itertools.chain(accidents, [None] * 5):
        if accident:
            cluster[patient] = replace(cluster[patient], data=accident, healthy=False)
        name, move = next_move(cluster)
        if move is not Move.DONE:
            cluster[name] = after(move, cluster[name])
    assert cluster == dict.fromkeys(NAMES, WELL)


def line(level, message, error=""):
    return f'{{"level":"{level}","ts":"2027-01-02T10:46:29Z","caller":"x.go:1","msg":"{message}","error":"{error}"}}'


@pytest.mark.parametrize(
    ("log", "data"),
    [
        (line("fatal", "discovery failed", "couldn't find local name in the initial cluster"), Data.EMPTY),
        (line("fatal", "discovery failed", "cannot fetch cluster info from peer urls"), Data.EMPTY),
        (line("fatal", "discovery failed", "proto: Record: illegal tag 0 (wire type 5)"), Data.CORRUPT),
        (line("panic", "failed to open database", "invalid database"), Data.CORRUPT),
        (line("panic", "failed to recover v3 backend from snapshot"), Data.CORRUPT),
        (line("warn", "data-dir used by this member must be removed"), Data.CORRUPT),
        ("panic: cannot use none as id\n\ngoroutine 1 [running]:", Data.CORRUPT),
        ("panic: assertion failed: Page expected to be: 2, but self identifies as 137", Data.CORRUPT),
        ("unexpected fault address 0x7fb8d0004000\nfatal error: fault", Data.CORRUPT),
        ('invalid value "crc mismatch" for flag -quota-backend-bytes: parse error', Data.PRESUMED_GOOD),
        (line("panic", "failed to open database", "no space left on device"), Data.PRESUMED_GOOD),
        (line("fatal", "discovery failed", "cannot access data directory: permission denied"), Data.PRESUMED_GOOD),
        (line("warn", "apply request took too long", "key: panic: crc mismatch"), Data.PRESUMED_GOOD),
        ("fatal error: runtime: out of memory", Data.PRESUMED_GOOD),
        ("", Data.PRESUMED_GOOD),
    ],
)
def test_only_etcds_words_on_its_data_count(log, data):
    assert diagnose(f"{line('info', 'starting')}\n{log}") is data
