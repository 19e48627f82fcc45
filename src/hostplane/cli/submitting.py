"""What `create` and `apply` do before they store a resource."""

from contextlib import suppress

from hostplane.api import validation
from hostplane.api.cluster import HCP, Spec, spec_of
from hostplane.cli.target import Target
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client, ConflictError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key
from hostplane.programs import catalog
from hostplane.runtimes.processes import limits


def check(target: Target, spec: Spec, current: str = "") -> str:
    """The exact version that it will run. What an administrator allows as pods, only the operator knows."""
    if not target.embedded:
        return validation.check(spec, current)
    limits.check(spec)
    return validation.check(spec, current, limits.preferred_versions())


async def create(client: Client, obj: Object) -> Object:
    """Fails with ConflictError if it exists. A POST would be held for 2 s while its CRD is less than 5 s old."""
    # No stored object has this version, and a new one ignores it.
    return await client.apply(obj | {"metadata": obj["metadata"] | {"resourceVersion": "1"}})


async def store(client: Client, obj: Object, live: Object | None, *, dry_run: bool = False) -> Object:
    """A cluster's spec becomes the file's, without fields that other tools have set, so that the file can mend it."""
    if live and obj["kind"] == HCP.name and not _same_spec(live, obj):
        patch = [{"op": "replace", "path": "/spec", "value": obj.get("spec", {})}]
        patched = await client.patch(HCP, Key.of(obj), patch, how="json", dry_run=dry_run)
        if dry_run:  # the apply would be judged against the spec that is about to go
            return patched
    return await client.apply(obj, dry_run=dry_run)


def _same_spec(live: Object, obj: Object) -> bool:
    try:
        return spec_of(live) == spec_of(obj)
    except InputError:
        return False


async def rehearse(client: Client, obj: Object, live: Object | None = None) -> Object:
    """Let the API server judge it, and say what it would store."""
    try:
        return await store(client, obj, live, dry_run=True)
    except ApiError as error:
        if error.is_refusal:
            hidden = obj["kind"] == kinds.SECRET.name  # the answer would quote its values
            raise InputError(f"the Secret {Key.of(obj)} is not valid" if hidden else str(error)) from None
        raise


def outcome(old: Object | None, new: Object) -> str:
    def content(obj: Object) -> list[object]:
        metadata = obj["metadata"]
        return [metadata.get(key) for key in ("generation", "labels", "annotations")] + [obj.get("data")]

    return "created" if old is None else "unchanged" if content(old) == content(new) else "configured"


async def fetch(target: Target, version: str) -> None:
    """The operator would fetch the programs too, but could show no progress."""
    if target.embedded:
        await catalog.ensure(limits.CONTROL_PLANE, version, target.progress.download)


async def make_namespace(target: Target, client: Client, namespace: str) -> None:
    """In the embedded management cluster a namespace is only a way to group clusters, so naming one is enough."""
    if target.embedded and namespace not in ("", "default"):
        with suppress(ConflictError):
            await client.create(kinds.NAMESPACE.new(namespace))
