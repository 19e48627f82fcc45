"""Reading the resources in users' files, and checking them against our types."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from hostplane import documents
from hostplane.api import extension_charts, model, validation
from hostplane.api.cluster import HCP
from hostplane.api.extension_charts import DEPLOYMENT
from hostplane.api.pool import POOL, template_of
from hostplane.api.resources import RESOURCES
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key

_COMPANIONS = (kinds.NAMESPACE, kinds.SECRET, kinds.CONFIG_MAP)  # what a spec may name

option = click.option(
    "-f", "--filename", "paths", multiple=True, required=True, metavar="FILE", help="A file, a folder of them, or -."
)


class _Metadata(model.Model, frozen=True):
    name: model.Name
    namespace: model.Name | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


# Set by the server, and so present in what `status -o yaml` prints.
_SERVER_METADATA = {"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers"}


def load(paths: Sequence[str], namespace: str, *, forced: bool = False) -> list[Object]:
    """Resources that name no namespace get `namespace`. If that was `forced` with -n, they may name no other."""
    found: dict[tuple[str, Key], Object] = {}
    for source, data in _contents(paths):
        for document in documents.load_objects(data, source):
            try:
                obj = _checked(document, namespace, forced=forced)
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
            if found.setdefault((obj["kind"], Key.of(obj)), obj) is not obj:
                raise InputError(f"{source}: the {obj['kind']} {Key.of(obj)} is given twice")
    if not found:
        raise InputError(f"there are no resources in {', '.join(paths)}")
    return list(found.values())


def _contents(paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for given in paths:
        if given == "-":
            yield "standard input", sys.stdin.buffer.read(documents.MAX_BYTES + 1)
            continue
        for file in documents.files(Path(given)):
            yield str(file), documents.read(file)


def _checked(document: Object, namespace: str, *, forced: bool) -> Object:
    models = {resource.kind: resource.model for resource in RESOURCES}
    named = (document.get("apiVersion"), document.get("kind"))
    kind = next((each for each in (*models, *_COMPANIONS) if (each.api_version, each.name) == named), None)
    if kind is None:
        known = ", ".join(f"{each.name} ({each.api_version})" for each in (*models, *_COMPANIONS))
        raise InputError(f"apiVersion {named[0]} and kind {named[1]} are not among: {known}")
    given = model.read(document.get("metadata") or {}, Object, "metadata")
    if "name" not in given:
        raise InputError(f"a {kind.name} has no metadata.name")
    if kind == HCP:
        validation.check_name(given.get("name"))
    metadata = model.read({key: given[key] for key in given.keys() - _SERVER_METADATA}, _Metadata, "metadata")
    if forced and metadata.namespace not in (None, namespace):
        raise InputError(f"{metadata.name} is in the namespace {metadata.namespace}, but -n names {namespace}")
    body = {key: value for key, value in document.items() if key not in ("apiVersion", "kind", "metadata", "status")}
    if kind in models:
        model.read(body, models[kind], "")
        if kind.name != DEPLOYMENT.name:
            body = model.without_nulls(body)
        elif extension_charts.is_helm(body):  # a null among its values removes the chart's default
            extension_charts.helm_of(body)
    if kind == POOL:
        template_of(body)
    place = (metadata.namespace or namespace) if kind.namespaced else ""
    marks = {key: value for key, value in model.write(metadata).items() if key != "namespace"}
    return kind.new(metadata.name, place, metadata=marks) | body
