"""Durations as Go spells them, such as 1m30s, which is what Kubernetes users type."""

import re

from hostplane.errors import InputError

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_LONGEST = 2**63 / 1e9

PATTERN = r"^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$"  # what resources accept


def parse(text: str) -> float:
    """Seconds."""
    unsigned = text[1:] if text.startswith(("+", "-")) else text
    if not re.fullmatch(f"0|(?:{_PART.pattern})+", unsigned):
        raise InputError(f"{text!r} is not a duration such as 30s, 1m30s or 24h")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(unsigned))
    if seconds > _LONGEST:
        raise InputError(f"the duration {text!r} is too long")
    return -seconds if text.startswith("-") else seconds
