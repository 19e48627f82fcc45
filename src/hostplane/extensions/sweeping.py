"""Deleting what an installation made and no longer wants, and nothing else."""

from collections.abc import Iterable, Set
from contextlib import suppress
from datetime import UTC, datetime

from hostplane import durations
from hostplane.errors import InputError
from hostplane.extensions import marks, usage
from hostplane.extensions.marks import Ref, Release
from hostplane.extensions.records import Record
from hostplane.extensions.target import Target
from hostplane.kube import kinds
from hostplane.kube.client import NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, is_deleting
from hostplane.kube.tasks import settle


async def sort_out(
    target: Target, release: Release, refs: Set[Ref], others: Iterable[Ref]
) -> tuple[list[Object], set[Ref]]:
    """Of those that exist and are still ours: the objects to delete, and the ones that ask to be kept.

    A namespace or a CRD is neither while it holds one that is kept, or one of `others`.
    """
    ours = [live for live in await settle(map(target.find, refs)) if live and release.owns(live)]
    kept = {Ref.of(live) for live in ours if marks.is_kept(live)}
    doomed = [live for live in ours if Ref.of(live) not in kept]
    if not any(map(is_container, doomed)):
        return doomed, kept
    staying = kept | {Ref.of(live) for live in await settle(map(target.find, set(others) - refs)) if live}
    return [live for live in doomed if not any(_holds(live, ref) for ref in staying)], kept


async def sweep(target: Target, objects: list[Object]) -> list[Object]:
    """Delete them. Returns those that are not gone yet."""
    await settle(_finalize(target, live) if is_deleting(live) else target.delete(live) for live in objects)
    uids = {live["metadata"]["uid"] for live in objects}
    left = await settle(target.find(Ref.of(live)) for live in objects)
    return [live for live in left if live and live["metadata"]["uid"] in uids]


async def prune(target: Target, release: Release, record: Record) -> Record:
    """The record without the strays that are gone. A CRD stays while it has objects, which would go with it."""
    own = frozenset((ref.kind, ref.name) for ref in record.inventory)
    found, kept = await sort_out(target, release, set(record.strays), (*record.kept_right, *record.spared))
    used = {
        ref
        for ref in map(Ref.of, found)
        if ref.is_crd and await usage.Search(target.client, usage.Use(ref.name), release.name, own).find()
    }
    left = await sweep(target, [live for live in found if Ref.of(live) not in used])
    return record.leaving(used | set(map(Ref.of, left)), kept)


def is_container(live: Object) -> bool:
    return Ref.of(live).is_crd or Ref.of(live)[:2] == (kinds.NAMESPACE.api_version, kinds.NAMESPACE.name)


def seconds_since_deletion(live: Object) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(live["metadata"]["deletionTimestamp"])).total_seconds()


async def _finalize(target: Target, live: Object) -> None:
    with suppress(InputError, NotFoundError):  # most have no such annotation
        patience = durations.parse(annotations(live).get(f"{marks.GARDENER}finalize-deletion-after", ""))
        if seconds_since_deletion(live) >= patience:
            patch = {"metadata": {"finalizers": None, "uid": live["metadata"]["uid"]}}
            await target.client.patch(await target.kind(Ref.of(live)), Key.of(live), patch)


def _holds(live: Object, ref: Ref) -> bool:
    if Ref.of(live).is_crd:
        return (ref.group, ref.kind) == (live["spec"]["group"], live["spec"]["names"]["kind"])
    return is_container(live) and ref.namespace == Key.of(live).name
