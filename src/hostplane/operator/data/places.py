"""From a place that a spec names to its storage, as far as the runtime lets a spec choose."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from hostplane.api.backup import Place
from hostplane.errors import InputError
from hostplane.operator.data.storage import Folder, Storage
from hostplane.runtimes.runtime import Leeway


@asynccontextmanager
async def storage_at(place: Place, credentials: Mapping[str, str], leeway: Leeway) -> AsyncIterator[Storage]:
    if place.bucket:
        from hostplane.operator.data import buckets  # obstore is large, and most operators never need it

        async with buckets.connect(place.bucket, credentials, leeway.may_call) as bucket:
            yield bucket
    else:
        yield Folder(_folder(place, leeway))


def check_readable(place: Place, path: str, namespace: str, leeway: Leeway) -> None:
    """The management cluster's own folder holds the backups of every namespace."""
    if not (place.bucket or leeway.any_folder or path.startswith(f"{namespace}/")):
        raise InputError(f"spec.restore.backup.path must start with this resource's namespace: {namespace}/")


def _folder(place: Place, leeway: Leeway) -> Path:
    if place.folder and not leeway.any_folder:
        raise InputError("as pods, a spec may not name a folder for backups: choose s3 or azure")
    if folder := Path(place.folder) if place.folder else leeway.folder:
        return folder
    raise InputError("the operator has no folder for backups (HOSTPLANE_BACKUPS): choose s3 or azure")
