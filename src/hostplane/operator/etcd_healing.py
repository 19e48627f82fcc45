"""Deciding how to replace an etcd member whose data is lost.

The member leaves the cluster, its data goes, and it comes back as a learner under a new id. It votes again once it has
caught up. Each move follows from what etcd and the pod show now, so the sequence resumes wherever it was cut short.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto


class Data(Enum):
    PRESUMED_GOOD = auto()
    EMPTY = auto()
    CORRUPT = auto()
    DISOWNED = auto()
    """Somebody has deleted its claim."""


class Seat(Enum):
    """What etcd's own list of members says."""

    VOTER = auto()
    LEARNER = auto()
    INVITED = auto()
    """A learner that has never started."""
    NONE = auto()


class Move(Enum):
    WAIT = "waiting for it to start"
    WAIT_FOR_QUORUM = "waiting until the other members are healthy"
    REMOVE = "removing it from etcd"
    DISCARD = "discarding its volume"
    INVITE = "adding it as a learner"
    START = "starting it"
    PROMOTE = "waiting for it to catch up"
    DONE = "done"


@dataclass(frozen=True)
class Member:
    data: Data
    seat: Seat
    healthy: bool
    """Whether it answers a read that needs a quorum."""
    revision: str
    """Stands for its image and flags."""


def next_move(members: Mapping[str, Member]) -> tuple[str, Move]:
    """Which member to treat, and how. Only one is ever without its vote."""
    unwell = [name for name, each in members.items() if each.seat is not Seat.VOTER or _is_lost(each, members)]
    if not unwell:
        return "", Move.DONE
    patient = min(unwell, key=lambda name: (members[name].seat is Seat.VOTER, members[name].healthy))
    return patient, _treatment(members[patient], [each for name, each in members.items() if name != patient])


def _treatment(patient: Member, others: Sequence[Member]) -> Move:
    if len(others) < 2 or not all(each.healthy and each.seat is Seat.VOTER for each in others):
        return Move.WAIT_FOR_QUORUM
    if patient.data is Data.PRESUMED_GOOD:
        return Move.PROMOTE if patient.seat is Seat.LEARNER else Move.WAIT
    if patient.seat in (Seat.VOTER, Seat.LEARNER):
        return Move.REMOVE
    if patient.data is not Data.EMPTY:
        return Move.DISCARD
    return Move.INVITE if patient.seat is Seat.NONE else Move.START


def _is_lost(member: Member, members: Mapping[str, Member]) -> bool:
    """Good data may look corrupt to a new image or flag, so a healthy member must be running the same ones."""
    if member.data is Data.CORRUPT:
        return any(each.healthy and each.revision == member.revision for each in members.values())
    return member.data is not Data.PRESUMED_GOOD


_FATAL = re.compile(r'\{"level":"(fatal|panic)"|panic: |unexpected fault address')
_EMPTY = re.compile(r"couldn't find local name|cannot fetch cluster info from peer urls")
_CORRUPT = re.compile(
    # The write-ahead log and snapshots,
    r"crc mismatch|proto: |wal: (file not found|snapshot|max entry size|slice bounds)|cannot use none as id"
    r"|failed to recover v3 backend|is out of range \[|Was the raft log corrupted"
    # and the database.
    r"|invalid database|checksum error|file size too small|assertion failed|freepages: |already freed"
    r"|invalid (freelist )?page|unexpected fault address"
)
_REMOVED = re.compile(r'^\{"level":"warn",[^{]*"msg":"data-dir used by this member must be removed"', re.MULTILINE)


def diagnose(exit_log: str) -> Data:
    """Only etcd's own words on its data count: a bad flag, a full disk or a lack of memory says nothing of it."""
    fatal = "\n".join(line for line in exit_log.splitlines() if _FATAL.match(line))
    if _EMPTY.search(fatal):
        return Data.EMPTY
    return Data.CORRUPT if _CORRUPT.search(fatal) or _REMOVED.search(exit_log) else Data.PRESUMED_GOOD
