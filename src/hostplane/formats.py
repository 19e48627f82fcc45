"""Reading what we have stored. Each such document is JSON with a `format` number."""

from typing import TypeVar

import msgspec

from hostplane.errors import HostplaneError

T = TypeVar("T", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    format: int


def decode(data: bytes, type_: type[T], source: object) -> T:
    """The newest format that can be read is the default of `type_`'s field `format`."""
    newest = next(field.default for field in msgspec.structs.fields(type_) if field.name == "format")
    try:
        if (found := msgspec.json.decode(data, type=_Versioned).format) > newest:
            raise HostplaneError(f"{source} has format {found}, from a newer hostplane; this one reads up to {newest}")
        return msgspec.json.decode(data, type=type_)
    except msgspec.DecodeError as error:
        raise HostplaneError(f"{source} is damaged: {error}") from None
