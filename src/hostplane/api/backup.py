"""Where a cluster's backups go, and where a new cluster's data comes from."""

from typing import Annotated

import msgspec

from hostplane import durations
from hostplane.api.model import Duration, Model, Name, Reference
from hostplane.errors import InputError

BACKED_UP, RESTORED = "BackedUp", "Restored"  # conditions
AWAITING_UPLOAD = "AwaitingUpload"  # a reason
ETCD_UNTIL = "hostplane.dev/etcd-until"
"""An annotation: until this Unix time, etcd runs even if the cluster sleeps."""

_SHORTEST_INTERVAL = 10
_SEGMENT = r"[a-zA-Z0-9_][-a-zA-Z0-9_.]*"

RelativePath = Annotated[str, msgspec.Meta(pattern=rf"^{_SEGMENT}(/{_SEGMENT})*/?$", max_length=512)]
Endpoint = Annotated[str, msgspec.Meta(pattern=r"^https?://[-a-zA-Z0-9.:\[\]]+(/[-a-zA-Z0-9_./]*)?$", max_length=256)]
Recipient = Annotated[str, msgspec.Meta(pattern=r"^age1[a-z0-9]{58}$", max_length=62)]


class S3(Model, frozen=True):
    bucket: Name
    """It must exist."""
    credentials: Reference
    """A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and perhaps AWS_SESSION_TOKEN."""
    region: Name = "us-east-1"
    """The bucket's region."""
    endpoint: Endpoint | None = None
    """The server, if it is not Amazon's."""
    prefix: RelativePath | None = None
    """A folder in the bucket."""


class AzureBlob(Model, frozen=True):
    account: Annotated[str, msgspec.Meta(pattern="^[a-z0-9]{3,24}$", max_length=24)]
    """The storage account."""
    container: Name
    """It must exist."""
    credentials: Reference
    """A Secret with the key AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN."""
    endpoint: Endpoint | None = None
    """The account's address, if it is not in Azure's public cloud."""
    prefix: RelativePath | None = None
    """A folder in the container."""


class Place(Model, frozen=True):
    folder: Annotated[str, msgspec.Meta(pattern=r"^/[^\x00]*$", max_length=1024)] | None = None
    """As processes: a folder, by its full path. With no folder, s3 or azure, the management cluster's own is used."""
    s3: S3 | None = None
    """A bucket of S3, or of a server that speaks its protocol."""
    azure: AzureBlob | None = None
    """A container of Azure Blob Storage."""

    @property
    def bucket(self) -> S3 | AzureBlob | None:
        return self.s3 or self.azure

    def check_place(self, field: str) -> None:
        if sum(each is not None for each in (self.folder, self.s3, self.azure)) > 1:
            raise InputError(f"{field}: choose one of folder, s3 and azure")


class Backup(Place, frozen=True):
    every: Duration = "24h"
    """The time from one backup to the next."""
    keep: Annotated[int, msgspec.Meta(ge=1, le=200)] = 7
    """How many scheduled backups are kept, and how many of those made before upgrades."""
    recipients: Annotated[tuple[Recipient, ...], msgspec.Meta(max_length=16)] = ()
    """Public keys of age, any of which can open a backup. Object storage needs at least one."""

    def secrets(self) -> list[Reference]:
        return [self.bucket.credentials] if self.bucket else []

    def check(self) -> None:
        self.check_place("spec.backup")
        if durations.parse(self.every) < _SHORTEST_INTERVAL:
            raise InputError(f"spec.backup.every must be at least {_SHORTEST_INTERVAL}s")
        if self.bucket and not self.recipients:
            raise InputError(
                "spec.backup.recipients: a backup holds the cluster's keys, so object storage gets it only encrypted; "
                "make a key with age-keygen, and name its public half here"
            )
        for each in self.recipients:
            check_recipient(each, "spec.backup.recipients")


class Stored(Place, frozen=True, kw_only=True):
    path: RelativePath
    """The backup, below the folder or prefix: NAMESPACE/CLUSTER/FILE."""
    identity: Reference | None = None
    """A Secret whose key identity holds the age key that opens it."""


class Restore(Model, frozen=True):
    cluster: Reference | None = None
    """Clone this cluster."""
    backup: Stored | None = None
    """Restore this backup."""
    upload: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$", max_length=64)] | None = None
    """Set by `hostplane create --from-backup`: the checksum of the file that it sends."""
    take_over: bool = False
    """Replace a cluster that is lost: keep its CA, endpoint, infraID, nodes and cloud resources."""

    def check(self) -> None:
        if sum(each is not None for each in (self.cluster, self.backup, self.upload)) != 1:
            raise InputError("spec.restore: choose one of cluster and backup")
        if self.cluster and self.take_over:
            raise InputError("spec.restore.takeOver: a cluster that still exists cannot be taken over")
        if self.backup:
            self.backup.check_place("spec.restore.backup")


class BackupStatus(Model, frozen=True):
    time: str
    """The moment that it shows."""
    location: str
    """Where it is."""
    size: int
    """In bytes."""


def check_recipient(text: str, field: str) -> None:
    import pyrage  # most specs have none

    try:
        pyrage.x25519.Recipient.from_str(text)
    except pyrage.RecipientError:  # it is not quoted, as it may be the secret half
        raise InputError(f"{field}: not a public key of age, which starts with age1; is it mistyped?") from None
