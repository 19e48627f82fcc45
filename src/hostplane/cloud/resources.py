"""Small readings of ARM's JSON, whose names and ids compare without regard to case."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hostplane.azure.client import Resource
from hostplane.azure.config import CloudConfig
from hostplane.kube.objects import dig


def properties(resource: Resource | None) -> Resource:
    return (resource or {}).get("properties") or {}


def children(resource: Resource | None, kind: str) -> list[Resource]:
    return properties(resource).get(kind) or []


def by_name(resources: Iterable[Resource]) -> dict[str, Resource]:
    return {resource["name"].lower(): resource for resource in resources}


def reference(resource: Resource | None, field: str) -> str:
    """The id that a property refers to, in lower case, or an empty string."""
    return str(dig(resource, "properties", field, "id", default="")).lower()


def last_name(id: str) -> str:
    return id.rpartition("/")[2].lower()


def has_failed(resource: Resource | None) -> bool:
    return properties(resource).get("provisioningState") == "Failed"


def with_properties(resource: Resource, changes: Mapping[str, Any]) -> Resource:
    """`resource` itself if it already says the same, so that what Azure added stays. None removes a property."""
    held = properties(resource)
    changed = {key: value for key, value in changes.items() if not _same(held.get(key), value)}
    if not changed:
        return resource
    kept = {key: value for key, value in (held | changed).items() if value is not None}
    return resource | {"properties": kept}


def _same(held: Any, wanted: Any) -> bool:
    if isinstance(held, dict) and isinstance(wanted, dict) and "id" in wanted:
        return str(held.get("id")).lower() == str(wanted["id"]).lower()
    return bool(
        held == wanted or (held in (None, [], "") and wanted in (None, [])) or (held is None and wanted is False)
    )


def pairs(text: str) -> Iterator[tuple[str, str]]:
    """The tags in `a=b,c=d`. As upstream does, it passes over whatever is not such a pair."""
    for item in text.split(","):
        key, equals, value = item.partition("=")
        if equals and key.strip() and "=" not in value:
            yield key.strip(), value.strip()


def tagged(resource: Resource, config: CloudConfig, own: Mapping[str, str | None] | None = None) -> Resource:
    """`resource` with the config's tags and `own`, where None removes one. With systemTags, unlisted tags go."""
    configured = [*pairs(config.tags), *((key.strip(), value.strip()) for key, value in config.tags_map.items())]
    layers = [*configured, *((key, value) for key, value in (own or {}).items() if value is not None)]
    wanted = {key.lower(): (key, value) for key, value in layers if key}
    if not wanted:
        return resource
    dropped = {key.lower() for key in own or {}}
    spared = tuple(prefix.strip().lower() for prefix in config.system_tags.split(","))
    held: dict[str, str] = resource.get("tags") or {}
    tags = {}
    for key, value in held.items():
        if key.lower() in wanted:
            new = wanted.pop(key.lower())[1]
            tags[key] = value if value.lower() == new.lower() else new
        elif key.lower() not in dropped and key.lower().startswith(spared):
            tags[key] = value
    tags.update(wanted.values())
    return resource if tags == held else resource | {"tags": tags}
