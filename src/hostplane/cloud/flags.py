"""Command lines as Go's pflag reads them, into a dataclass whose fields are the flags."""

import dataclasses
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from hostplane.errors import InputError

T = TypeVar("T")

_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
_SHORT = {"h": "help", "v": "v"}


def boolean(text: str) -> bool:
    if text not in _BOOLEANS:
        raise InputError(f"{text!r} is not true or false")
    return _BOOLEANS[text]


def integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise InputError(f"{text!r} is not a whole number")
    return int(text)


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{text!r} is not a number") from None


def listed(text: str) -> tuple[str, ...]:
    """The items of a comma list."""
    return tuple(filter(None, (item.strip() for item in text.split(","))))


def repeated(text: str) -> tuple[str, ...]:
    """One item of a flag that may be given many times."""
    return (text,) if text else ()


def flag(parse: Callable[[str], T], default: str, help: str, *, bare: str | None = None) -> T:
    """A field. `bare` is what the flag means with no value; one with an empty `help` is accepted and has no effect."""
    metadata = {"parse": parse, "default": default, "help": help, "bare": "true" if parse is boolean else bare}
    return dataclasses.field(default=parse(default), metadata=metadata)


def parse(kind: type[T], argv: Sequence[str]) -> tuple[T, list[str]]:
    """The options, and every problem with the command line. A flag that has a problem keeps its default."""
    known = _flags(kind)
    values: dict[str, Any] = {}
    problems = []
    words = iter(argv)
    for word in words:
        try:
            name, text = _split(word)
            if name not in known:
                raise InputError(f"unknown flag: --{name}")
            field = known[name]
            value = _value(name, field, text, words)
        except InputError as error:
            problems.append(str(error))
        else:
            adds_up = field.metadata["parse"] in (listed, repeated)
            values[field.name] = values.get(field.name, ()) + value if adds_up else value
    return kind(**values), problems


def without_effect(options: Any) -> list[str]:
    """The flags that were changed from their default and that mean nothing to us."""
    idle = {name: field for name, field in _flags(options).items() if not field.metadata["help"]}
    return [f"--{name}" for name, field in idle.items() if getattr(options, field.name) != field.default]


def describe(kind: type) -> str:
    lines, idle = [], []
    for name, field in _flags(kind).items():
        if text := field.metadata["help"]:
            default = field.metadata["default"]
            shown = f" [{default}]" if default not in ("", "false") else ""
            lines += [f"  --{name}{shown}", f"        {text}"]
        else:
            idle.append(f"--{name}")
    wrapped = textwrap.fill(" ".join(idle), 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(["Flags [default]:", *lines, "", "Accepted, with no effect:", wrapped])


def _flags(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(kind)}


def _split(word: str) -> tuple[str, str | None]:
    if word.startswith("--"):
        name, equals, text = word[2:].partition("=")
        return name.replace("_", "-"), text if equals else None
    if word[:1] == "-" and word[1:2] in _SHORT:
        return _SHORT[word[1]], word[2:].removeprefix("=") or None
    raise InputError(f"unknown flag: {word}" if word.startswith("-") else f"unexpected argument {word!r}")


def _value(name: str, field: dataclasses.Field[Any], text: str | None, words: Iterator[str]) -> Any:
    if text is None:
        text = field.metadata["bare"] or next(words, None)
    if text is None:
        raise InputError(f"--{name} needs a value")
    try:
        return field.metadata["parse"](text)
    except InputError as error:
        raise InputError(f"--{name}: {error}") from None
