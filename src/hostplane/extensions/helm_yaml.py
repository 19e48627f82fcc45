"""YAML as Helm reads it, which is not as `documents` does: a key may repeat, `y` is true and `12:30` is text."""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from hostplane import documents
from hostplane.extensions.failures import InvalidError
from hostplane.kube.kinds import Kind, Object

MAX_BYTES = documents.MAX_BYTES

_MAX_NAMES = 5000
_NAMING = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))
_TAG = "tag:yaml.org,2002:"
_TRUE = "y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE"
_PLAIN = {
    "bool": (f"{_TRUE}|n|N|no|No|NO|off|Off|OFF|false|False|FALSE", "yYnNoOtTfF"),
    "int": (r"[-+]?(0b[01_]+|0o?[0-7_]+|0x[0-9a-fA-F_]+|0|[1-9][0-9_]*)", "-+0123456789"),
    "float": (r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]{1,2})?", "-+.0123456789"),
    "null": ("~|null|Null|NULL|", ["~", "n", "N", ""]),
    "merge": ("<<", "<"),
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys are text, as in JSON."""
        found = super().construct_mapping(node, deep)
        return {key if isinstance(key, str) else str(key).lower(): value for key, value in found.items()}


class _Dumper(yaml.CSafeDumper):
    """Quotes whatever either dialect would take for something other than text."""

    def ignore_aliases(self, data: object) -> bool:
        return True


for _type, (_pattern, _first) in _PLAIN.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _type, re.compile(rf"({_pattern})\Z"), list(_first))
_Dumper.add_implicit_resolver(f"{_TAG}float", re.compile(r"[-+.0-9_]+[eE][-+]?[0-9]+\Z"), list("-+.0123456789"))
_Loader.add_constructor(f"{_TAG}bool", lambda _, node: bool(re.fullmatch(_TRUE, node.value)))
_Loader.add_constructor(f"{_TAG}float", lambda _, node: _number(float(node.value.replace("_", ""))))
_Loader.add_constructor(f"{_TAG}binary", lambda _, node: b64decode(node.value).decode())


def load(data: bytes) -> list[Object]:
    """The objects of a manifest, with lists flattened."""
    if len(data) > MAX_BYTES:
        raise InvalidError(f"the chart renders to more than {MAX_BYTES // 2**20} MiB")
    try:
        documents.check_shape(data)
        return list(_objects(yaml.load_all(data, _Loader)))
    except yaml.MarkedYAMLError as error:
        raise InvalidError(f"the chart does not render to valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError):
        raise InvalidError("the chart renders a value that does not fit its YAML type") from None


def dump(objects: Iterable[Object]) -> bytes:
    """Never empty, which Helm would take for a failure."""
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, width=2**20, encoding="utf-8") or b"---\n"


def names(manifest: str) -> list[Object]:
    """The first objects of a manifest that cannot be trusted, cut down to what names them. No tree is ever built."""
    found: list[dict[tuple[str, ...], str]] = []
    trail: list[str | None] = []  # for each open collection, the key whose value comes next
    with suppress(yaml.YAMLError):
        for event in yaml.parse(manifest, _Loader):
            if len(trail) > documents.MAX_DEPTH or len(found) > _MAX_NAMES:
                break
            match event:
                case yaml.DocumentStartEvent():
                    found.append({})
                case yaml.CollectionStartEvent():
                    trail.append(None)
                case yaml.ScalarEvent(value=key) if trail and trail[-1] is None:
                    trail[-1] = key
                case yaml.ScalarEvent(value=value) if (path := tuple(map(str, trail))) in _NAMING:
                    found[-1][path], trail[-1] = value[:253], None
                case yaml.CollectionEndEvent():
                    trail[-2:] = [None] if len(trail) > 1 else []
                case yaml.NodeEvent() if trail:
                    trail[-1] = None
    named = ([each.get(path, "") for path in _NAMING] for each in found)
    return [
        Kind(version, kind, "").new(name, space) for version, kind, name, space in named if version and kind and name
    ]


def _number(value: float) -> float:
    """Go writes a whole number without a point, and Kubernetes then takes it for an integer."""
    return int(value) if value.is_integer() and abs(value) < 2**63 else value


def _objects(found: Iterable[Any]) -> Iterator[Object]:
    for each in filter(None, found):
        match each:
            case {"kind": str(kind), "items": list() | None as items} if kind.endswith("List"):
                yield from _objects(items or [])
            case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()} | {"generateName": str()}}:
                _check_marks(each)
                yield each
            case {"metadata": {"annotations": {"postrenderer.helm.sh/postrender-filename": file}}}:
                raise InvalidError(f"an object in {file} lacks an apiVersion, a kind or a name")
            case _:
                raise InvalidError("an object of the chart lacks an apiVersion, a kind or a name")


def _check_marks(obj: Object) -> None:
    for field in ("labels", "annotations"):
        found = obj["metadata"].get(field) or {}
        if not (isinstance(found, dict) and all(isinstance(value, str | None) for value in found.values())):
            raise InvalidError(f"the {field} of the {obj['kind']} {obj['metadata'].get('name')} must all be text")
        obj["metadata"][field] = {key: value or "" for key, value in found.items()}
