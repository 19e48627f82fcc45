"""CustomResourceDefinitions, generated from resource types."""

import ast
import inspect
import itertools
import sys
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect as types

from hostplane.api.model import Resource
from hostplane.kube import kinds
from hostplane.kube.kinds import Object

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


def definition(resource: Resource, *, scale: bool = False, annotations: dict[str, str] | None = None) -> Object:
    """With `scale`, `kubectl scale` and autoscalers work on spec.replicas and status.replicas."""
    kind = resource.kind
    group, version = kind.api_version.split("/")
    schema = _schema(types.type_info(resource.model))
    if resource.rules:
        schema["x-kubernetes-validations"] = resource.rules
    served = {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    status: Object = {"subresources": {"status": {}}} if "status" in schema["properties"] else {}
    if scale:
        status["subresources"]["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
        }
    names = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    return kinds.CRD.new(
        f"{kind.plural}.{group}",
        metadata=_given(annotations=annotations),
        spec={
            "group": group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": names | {"shortNames": resource.short_names},
            "versions": [served | status | {"additionalPrinterColumns": resource.columns}],
        },
    )


def _schema(info: types.Type) -> Object:
    """Kubernetes takes only structural schemas: no references, and no unions but that of integer and string."""
    match info:
        case types.Metadata():
            return _schema(info.type) | (info.extra_json_schema or {})
        case types.UnionType():
            options = [option for option in info.types if not isinstance(option, types.NoneType)]
            return _schema(options[0]) if len(options) == 1 else {"x-kubernetes-int-or-string": True}
        case types.StructType():
            return _object(info)
        case types.ListType() | types.VarTupleType():
            return _given(
                type="array", items=_schema(info.item_type), minItems=info.min_length, maxItems=info.max_length
            )
        case types.DictType() if isinstance(info.value_type, types.AnyType):
            return {"type": "object"} | _ANYTHING
        case types.DictType():
            return _given(type="object", additionalProperties=_schema(info.value_type), maxProperties=info.max_length)
        case _:
            return _scalar(info)


def _scalar(info: types.Type) -> Object:
    match info:
        case types.StrType():
            return _given(type="string", pattern=info.pattern, minLength=info.min_length, maxLength=info.max_length)
        case types.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case types.IntType():
            return _given(type="integer", minimum=info.ge, maximum=info.le)
        case types.BoolType():
            return {"type": "boolean"}
        case types.AnyType():
            return dict(_ANYTHING)
    raise TypeError(f"no CRD schema for {info}")


def _object(info: types.StructType) -> Object:
    """Defaults are filled in by the API server as well, so that rules can compare any field with its old value."""
    properties = {}
    for field in info.fields:
        schema = _schema(field.type)
        description = next(filter(None, (_field_docs(cls).get(field.name) for cls in info.cls.__mro__)), None)
        properties[field.encode_name] = schema | _given(description=description, default=_default(field, schema))
    required = [field.encode_name for field in info.fields if field.required] or None
    description = info.cls.__doc__ and " ".join(info.cls.__doc__.split())
    return _given(type="object", description=description, properties=properties, required=required)


def _default(field: types.Field, schema: Object) -> Any:
    if isinstance(field.default, msgspec.Struct):
        return {name: each["default"] for name, each in schema["properties"].items() if "default" in each}
    return (
        None if field.default is msgspec.NODEFAULT else msgspec.json.decode(msgspec.json.encode(field.default)) or None
    )


def _field_docs(cls: type) -> dict[str, str]:
    return _module_docs(cls.__module__).get(cls.__name__, {}) if cls.__module__.startswith("hostplane") else {}


@cache
def _module_docs(module: str) -> dict[str, dict[str, str]]:
    """Python drops the docstrings of fields, so they are read from the source."""
    docs: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in itertools.pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        docs.setdefault(node.name, {})[name] = " ".join(text.split())
    return docs


def _given(**values: Any) -> Object:
    return {key: value for key, value in values.items() if value is not None}
