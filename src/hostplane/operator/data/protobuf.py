"""Just enough of Protocol Buffers to look into, and prune, the objects that an API server stores."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

_MAGIC = b"k8s\0"
_OBJECT = 2  # the field of runtime.Unknown, in which every object is wrapped
_VARINT, _DELIMITED = 0, 2  # Kubernetes' own types use no other


class Field(NamedTuple):
    number: int
    content: bytes
    encoded: bytes


def unwrap(stored: bytes) -> bytes:
    if not stored.startswith(_MAGIC):
        raise ValueError("it is not Kubernetes' protobuf")
    return find(stored[len(_MAGIC) :], _OBJECT)


def edit_stored(stored: bytes, change: Callable[[bytes], bytes]) -> bytes:
    changed = change(unwrap(stored))
    return _MAGIC + replace(stored[len(_MAGIC) :], _OBJECT, changed)


def find(message: bytes, *path: int) -> bytes:
    """Empty if it is not there."""
    for number in path:
        message = next((field.content for field in fields(message) if field.number == number), b"")
    return message


def without(message: bytes, unwanted: Callable[[Field], bool]) -> bytes:
    return b"".join(field.encoded for field in fields(message) if not unwanted(field))


def replace(message: bytes, number: int, content: bytes) -> bytes:
    return without(message, lambda each: each.number == number) + encode(number, content)


def encode(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | _DELIMITED) + _varint(len(content)) + content


def fields(message: bytes) -> Iterator[Field]:
    end = 0
    while (start := end) < len(message):
        tag, content = _read_varint(message, start)
        value, end = _read_varint(message, content)
        if tag & 7 == _DELIMITED:
            content, end = end, end + value
        if tag & 7 not in (_VARINT, _DELIMITED) or end > len(message):
            raise ValueError("a field is malformed")
        yield Field(tag >> 3, message[content:end], message[start:end])


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("a number is malformed")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
