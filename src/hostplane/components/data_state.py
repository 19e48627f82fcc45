"""What a cluster's record holds about its backups and its restore."""

from typing import Literal

import msgspec


class Saved(msgspec.Struct, frozen=True):
    time: float
    location: str
    size: int


class DataState(msgspec.Struct):
    restore: Literal["", "pending", "done"] = ""
    """While it is pending, only etcd runs."""
    takes_over: bool = False
    first_revision: int = 0
    """Where etcd starts to count, if clients may remember the revisions of a predecessor."""
    ports: dict[str, int] = {}
    """A predecessor's ports, by name. A runtime keeps those that it can."""
    latest: Saved | None = None
    scheduled: float = 0
    """When the last scheduled backup began."""
    saved_for: str = ""
    """The upgrade that is about to begin, once its backup is made."""
    identity: str = ""
    """The age key of the backup that is kept in etcd, where keys may not lie in the clear."""
