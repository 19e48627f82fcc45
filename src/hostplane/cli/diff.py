import difflib
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

import click
import msgspec

from hostplane import documents
from hostplane.api import model
from hostplane.api.cluster import HCP, require_installed, spec_of
from hostplane.cli import manifests, options, submitting
from hostplane.cli.target import Target
from hostplane.components.record import input_name
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig
from hostplane.kube.tasks import settle
from hostplane.operator import preview
from hostplane.operator.preview import Picture

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class _Change(NamedTuple):
    given: Object
    live: Object | None
    stored: Object
    """As the API server would keep it."""


@click.command()
@manifests.option
@click.option("--exit-code", is_flag=True, help="Exit with status 1 if there are differences.")
@options.targeted
async def command(target: Target, paths: Sequence[str], exit_code: bool) -> None:
    """It changes nothing and shows no key. You need the right to read Secrets in the cluster's own namespace."""
    objects = manifests.load(paths, target.namespace, forced=target.given_namespace is not None)
    async with nullcontext() if target.is_empty else target.connect() as client:
        if client:
            await require_installed(client)
        changes = await settle(_rehearse(client, obj) for obj in objects)
        changed = [
            await _show_cluster(target, client, each, objects) if each.given["kind"] == HCP.name else _name(each)
            for each in changes
        ]
    if exit_code and any(changed):
        raise click.exceptions.Exit(1)


async def _rehearse(client: Client | None, obj: Object) -> _Change:
    if client:
        key = Key.of(obj)
        live = await client.find(await client.kind_of(obj), key.name, key.namespace)
        with suppress(NotFoundError):  # its namespace is yet to be made
            return _Change(obj, live, await submitting.rehearse(client, obj, live))
    return _Change(obj, None, obj)


def _name(change: _Change) -> bool:
    """Without its content, as a Secret or a chart's values may hold keys."""
    outcome = submitting.outcome(change.live, change.stored)
    if outcome != "unchanged":
        click.echo(f"{change.given['kind'].lower()}/{Key.of(change.given).name} would be {outcome}")
    return outcome != "unchanged"


async def _show_cluster(target: Target, client: Client | None, change: _Change, beside: list[Object]) -> bool:
    key, spec, live = Key.of(change.given), spec_of(change.given), change.live
    version = submitting.check(target, spec, dig(live, "status", "version", default=""))
    given = {
        input_name(kind, Key.of(each).name): each
        for each in beside
        for kind in (kinds.SECRET, kinds.CONFIG_MAP)
        if (each["kind"], Key.of(each).namespace) == (kind.name, key.namespace)
    }
    copies = await preview.copies_for(client, key, spec, given)
    if client and live and dig(live, "status", "version"):
        before, after = await preview.compare(client, live, spec, copies, version)
    else:
        before, after = preview.NOTHING, preview.created(key, spec, copies, version, as_pods=not target.embedded)
    target.progress.clear()
    own = f"{HCP.name} {key}"
    old = {own: _outline(live, live) if live else {}} | before.objects
    new = {own: _outline(change.stored, change.given)} | after.objects
    altered = [title for title in old | new if old.get(title) != new.get(title)]
    for title in altered:
        _print_difference(title, old.get(title, {}), new.get(title, {}))
    click.echo(f"{key.name}: {_summary(before, after) if altered else 'no changes'}")
    return bool(altered)


def _outline(marked: Object, specified: Object) -> Object:
    marks = {key: value for key in ("labels", "annotations") if (value := marked["metadata"].get(key))}
    try:
        spec = _stated(spec_of(specified))
    except InputError:  # the file may be about to mend it
        spec = specified.get("spec")
    return ({"metadata": marks} if marks else {}) | {"spec": spec}


def _stated(value: object) -> object:
    """Without what equals its default, which the API server fills in and a file leaves out."""
    if not isinstance(value, model.Model):
        return msgspec.json.decode(msgspec.json.encode(value))
    return {
        field.encode_name: _stated(getattr(value, field.name))
        for field in msgspec.structs.fields(value)
        if getattr(value, field.name) != (field.default_factory() if callable(field.default_factory) else field.default)
    }


def _print_difference(title: str, old: Object, new: Object) -> None:
    before, after = (documents.dump(each).splitlines() if each else [] for each in _without_secrets(old, new))
    for line in difflib.unified_diff(before, after, title, title, n=2, lineterm=""):
        click.secho(line, fg=_COLOURS.get(line[0]))


def _without_secrets(old: Object, new: Object) -> tuple[Object, Object]:
    if (old or new).get("kind") != kinds.SECRET.name:
        return old, new
    held = old.get("data", {})
    changes = {
        name: "(hidden)" if held.get(name, value) == value else "(changed)"
        for name, value in new.get("data", {}).items()
    }
    return dict.fromkeys(held, "(hidden)"), changes


def _summary(before: Picture, after: Picture) -> str:
    old, new = before.revisions, after.revisions
    effects = {
        "starts": [name for name in new if name not in old],
        "restarts": [name for name in new if old.get(name, new[name]) != new[name]],
        "stops": [name for name in old if name not in new],
        "rotates its": after.rotates,
    }
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in effects.items() if names) or "restarts nothing"
