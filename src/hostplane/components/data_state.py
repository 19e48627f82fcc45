"""What a cluster's record holds about its backups and its restore."""

from typing import Literal

import msgspec

from hostplane.api.backup import BackupStatus


class DataState(msgspec.Struct):
    restore: Literal["", "pending", "done"] = ""
    """While it is pending, only etcd runs."""
    takes_over: bool = False
    first_revision: int = 0
    """Where etcd starts to count, if clients may remember the revisions of a predecessor."""
    ports: dict[str, int] = {}
    """A predecessor's ports, by name. A runtime keeps those that it can."""
    latest: BackupStatus | None = None
    scheduled: float = 0
    """When the last scheduled backup was taken."""
    schedule: str = ""
    """A digest of the spec.backup that it followed."""
    upgrade_asked: int = 0
    """The generation of the spec whose upgrade last waited for a backup."""
    upgrade_saved: int = 0
    """The same, once that backup is made."""
    identity: str = ""
    """The age key of the backup that is kept in etcd, where keys may not lie in the clear."""
