"""Small readings of any Kubernetes object."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from hostplane.kube.kinds import Object


class Key(NamedTuple):
    """Names an object within its kind. The namespace is empty for a cluster-scoped one."""

    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Key":
        return cls(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def dig(obj: Any, *path: str, default: Any = None) -> Any:
    """The value at `path`, or `default` if any step is missing or null."""
    for step in path:
        obj = obj.get(step) if isinstance(obj, dict) else None
    return default if obj is None else obj


def labels(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def owner_reference(owner: Object) -> Object:
    identity = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}


def encode_secret(values: Mapping[str, str]) -> dict[str, str]:
    return {key: b64encode(value.encode()).decode() for key, value in values.items()}


def decode_secret(secret: Object) -> dict[str, bytes]:
    return {key: b64decode(value) for key, value in dig(secret, "data", default={}).items()}


def timestamp(moment: datetime | None = None) -> str:
    return f"{moment or datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def condition(obj: Object, type_: str) -> Object:
    """The condition of that type, or an empty dict."""
    return next((each for each in dig(obj, "status", "conditions", default=[]) if each["type"] == type_), {})


def is_true(obj: Object, type_: str) -> bool:
    return condition(obj, type_).get("status") == "True"


def next_condition(obj: Object, type_: str, holds: bool | None, reason: str, message: str = "") -> Object:
    """What a condition of `obj` becomes. Its transition time moves only with its status; None means Unknown."""
    status = "Unknown" if holds is None else str(holds)
    before = condition(obj, type_)
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    changed = since or timestamp()
    return {"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": changed}
