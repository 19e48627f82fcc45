"""ARM resource ids. They compare without regard to case, and keep the spelling that they were given."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote

from hostplane.errors import InputError

_FORM = "/subscriptions/ID/resourceGroups/GROUP/providers/NAMESPACE/TYPE/NAME"
_MAX_LENGTH = 2048


def _check(segment: str) -> None:
    # Servers resolve dots and slashes even when they are escaped, and would then act on another resource.
    if not segment.strip(". ") or "/" in segment or "\\" in segment or not segment.isprintable():
        raise InputError(f"{segment!r} cannot be a name in an Azure resource id")


def url_path(*segments: str) -> str:
    """The path of a URL in which each segment stays one segment."""
    for segment in segments:
        _check(segment)
    return "".join("/" + quote(segment, safe="") for segment in segments)


def same_id(first: "str | ResourceId", second: "str | ResourceId") -> bool:
    """Whether two ids or names mean the same thing to ARM. Neither needs to be well formed."""
    return str(first).lower() == str(second).lower()


@dataclass(frozen=True, slots=True)
class ResourceId:
    """A resource in a resource group, or a child of one."""

    subscription: str = field(compare=False)
    group: str = field(compare=False)
    type: str = field(compare=False)  # such as Microsoft.Network/virtualNetworks/subnets
    names: tuple[str, ...] = field(compare=False)  # one for each level of the type
    key: str = field(init=False, repr=False)  # the id in lower case

    def __post_init__(self) -> None:
        if not self.names or self.type.count("/") != len(self.names):
            raise InputError(f"the id of a {self.type} needs one name for each level, not {self.names}")
        for segment in self.segments:
            _check(segment)
        object.__setattr__(self, "key", str(self).lower())

    @classmethod
    def of(cls, subscription: str, group: str, type: str, *names: str) -> Self:
        return cls(subscription, group, type, names)

    @classmethod
    def parse(cls, text: str, expect: str | None = None) -> Self:
        """Read an id, which must have the type `expect` if that is given."""
        if len(text) > _MAX_LENGTH:
            raise InputError(f"an Azure resource id has at most {_MAX_LENGTH} characters, not {len(text)}")
        parts = text.split("/")
        keywords = [part.lower() for part in parts[1:6:2]]
        if (
            parts[0]
            or len(parts) < 9
            or len(parts) % 2 == 0
            or keywords != ["subscriptions", "resourcegroups", "providers"]
        ):
            raise InputError(f"{text!r} is not an Azure resource id, which has the form {_FORM}")
        try:
            parsed = cls(parts[2], parts[4], "/".join([parts[6], *parts[7::2]]), tuple(parts[8::2]))
        except InputError as error:
            raise InputError(f"{text!r} is not an Azure resource id: {error}") from None
        if expect and not parsed.is_a(expect):
            raise InputError(f"{text!r} is the id of a {parsed.type}, not of a {expect}")
        return parsed

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def parent(self) -> "ResourceId":
        """The resource that holds this child."""
        return ResourceId(self.subscription, self.group, self.type.rpartition("/")[0], self.names[:-1])

    @property
    def segments(self) -> list[str]:
        namespace, *kinds = self.type.split("/")
        levels = [segment for level in zip(kinds, self.names, strict=True) for segment in level]
        return ["subscriptions", self.subscription, "resourceGroups", self.group, "providers", namespace, *levels]

    def child(self, kind: str, name: str) -> "ResourceId":
        return ResourceId(self.subscription, self.group, f"{self.type}/{kind}", (*self.names, name))

    def is_a(self, type: str) -> bool:
        return same_id(self.type, type)

    def __str__(self) -> str:
        return "/" + "/".join(self.segments)
