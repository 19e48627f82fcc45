import difflib
from collections.abc import Sequence
from contextlib import nullcontext

import click
import msgspec

from hostplane import documents
from hostplane.api import model
from hostplane.api.cluster import HCP, require_installed, spec_of
from hostplane.cli import manifests, options, submitting
from hostplane.cli.target import Target
from hostplane.components.record import input_name
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig
from hostplane.operator import preview
from hostplane.operator.preview import Picture

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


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
        changed = [await _show(target, client, obj, objects) for obj in objects if obj["kind"] == HCP.name]
    if exit_code and any(changed):
        raise click.exceptions.Exit(1)


async def _show(target: Target, client: Client | None, obj: Object, beside: list[Object]) -> bool:
    key, spec = Key.of(obj), spec_of(obj)
    live = await client.find(HCP, key.name, key.namespace) if client else None
    submitting.check(target, spec, dig(live, "status", "version", default=""))
    if client and live:
        await submitting.rehearse(client, obj)
    given = {
        input_name(kind, Key.of(each).name): each
        for each in beside
        for kind in (kinds.SECRET, kinds.CONFIG_MAP)
        if (each["kind"], Key.of(each).namespace) == (kind.name, key.namespace)
    }
    copies = await preview.copies_for(client, key, spec, given)
    if client and live and dig(live, "status", "version"):
        before, after = await preview.compare(client, live, spec, copies)
    else:
        before, after = preview.NOTHING, preview.created(key, spec, copies, as_pods=not target.embedded)
    target.progress.clear()
    own = f"{HCP.name} {key}"
    old = {own: {"spec": _stated(spec_of(live))} if live else {}} | before.objects
    new = {own: {"spec": _stated(spec)}} | after.objects
    altered = [title for title in old | new if old.get(title) != new.get(title)]
    for title in altered:
        _print_difference(title, old.get(title, {}), new.get(title, {}))
    click.echo(f"{key.name}: {_summary(before, after) if altered else 'no changes'}")
    return bool(altered)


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
    }
    return "; ".join(f"{verb} {', '.join(names)}" for verb, names in effects.items() if names) or "restarts nothing"
