"""Putting users' manifests into a new cluster."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from hostplane import documents
from hostplane.errors import InputError
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import dig, is_true
from hostplane.kube.tasks import settle


def read(paths: Iterable[str | PathLike[str]]) -> list[Object]:
    objects = []
    for file in (
        file
        for path in ([paths] if isinstance(paths, str | PathLike) else paths)
        for file in documents.files(Path(path))
    ):
        for obj in documents.load_objects(documents.read(file), str(file)):
            if not all(isinstance(dig(obj, *path), str) for path in (["apiVersion"], ["kind"], ["metadata", "name"])):
                raise InputError(f"{file}: every object needs an apiVersion, a kind and a metadata.name")
            objects.append(obj)
    return objects


async def apply(client: Client, objects: Sequence[Object]) -> None:
    """Namespaces and CRDs go first, and the rest in the order given."""
    first = (kinds.NAMESPACE.name, kinds.CRD.name)
    await settle(_define(client, obj) for obj in objects if obj["kind"] in first)
    for obj in objects:
        if obj["kind"] not in first:
            place = {"namespace": "default"} if (await client.kind_of(obj)).namespaced else {}
            await client.apply(obj | {"metadata": place | obj["metadata"]})


async def _define(client: Client, obj: Object) -> None:
    stored = await client.apply(obj)
    if obj["kind"] == kinds.CRD.name:
        await waiting.until(client, kinds.CRD, obj["metadata"]["name"], holds=lambda crd: is_true(crd, "Established"))
        spec, names = stored["spec"], stored["spec"]["names"]
        for version in spec["versions"]:  # discovery lists them only a moment later
            client.learn(
                Kind(
                    f"{spec['group']}/{version['name']}", names["kind"], names["plural"], spec["scope"] == "Namespaced"
                )
            )
