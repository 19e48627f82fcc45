"""What resource types are built from."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from hostplane import durations
from hostplane.errors import InputError
from hostplane.kube.kinds import Kind, Object

T = TypeVar("T")

DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"

Name = Annotated[str, msgspec.Meta(pattern=rf"^{DNS_LABEL}(\.{DNS_LABEL})*$", max_length=253)]
Duration = Annotated[str, msgspec.Meta(pattern=durations.PATTERN, max_length=64)]
Quantity = Annotated[str, msgspec.Meta(pattern=r"^[0-9]+(\.[0-9]+)?(m|k|[MGT]|[KMGT]i)?$", max_length=24)]


class Model(msgspec.Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True, frozen=True):
    pass


class Condition(Model, frozen=True):
    type: str
    """What is described."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str = ""
    """Why, in one word for programs."""
    message: str = ""
    """Why, for people."""
    last_transition_time: str = ""
    """When the status last changed."""


class Reference(Model, frozen=True):
    name: Name
    """The name of an object in this resource's namespace."""


@dataclass(frozen=True)
class Resource:
    """A kind of ours. `model` holds its fields apart from apiVersion, kind and metadata."""

    kind: Kind
    model: type[Model]
    short_names: list[str] = field(default_factory=list)
    columns: list[Object] = field(default_factory=list)
    rules: list[Object] = field(default_factory=list)


def column(name: str, path: str, type_: str = "string", *, wide: bool = False) -> Object:
    return {"name": name, "type": type_, "jsonPath": path} | ({"priority": 1} if wide else {})


AGE = column("Age", ".metadata.creationTimestamp", "date")


def rule(expression: str, message: str) -> Object:
    """A CEL rule, by which the API server refuses what `kubectl apply` sends."""
    return {"rule": expression, "message": message}


def rules(*each: Object) -> msgspec.Meta:
    return msgspec.Meta(extra_json_schema={"x-kubernetes-validations": list(each)})


def read(value: Any, model: type[T], path: str) -> T:
    """`value` as a `model`, or an error that names the field, starting from `path`. Null counts as absent."""
    try:
        return msgspec.convert(without_nulls(value), model)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at ")
        field_path = re.search(r"`\$([^`]*)`$", inner)
        steps = field_path[1] if field_path else ""
        raise InputError(f"{path}{steps}: ".lstrip(".: ") + _explain(problem, _at(value, steps))) from None


def write(model: Model) -> Object:
    return msgspec.json.decode(msgspec.json.encode(model), type=Object)


def _explain(problem: str, value: object) -> str:
    if re.fullmatch(r"Expected `(int \| )?str.*`, got `(float|int|bool)`", problem):
        return "must be text, so put it in quotes: YAML reads 1.30 as the number 1.3, and true as a truth value"
    if isinstance(value, str) and " matching regex " in problem:
        return f"{value[:80]!r} does not have the form {problem.partition(' matching regex ')[2]}"
    return problem.replace("Object contains unknown field", "unknown field").replace("Object missing", "missing")


def _at(value: Any, steps: str) -> object:
    for name, index in re.findall(r"\.([\w-]+)|\[(\d+|\.\.\.)\]", steps):
        if index == "...":
            return None
        value = value[name] if name else value[int(index)]
    return value


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return value
