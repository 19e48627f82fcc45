"""The Kubernetes versions that we run, and the moves between them."""

import re

from hostplane.errors import InputError

PATCHES = {"1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3"}
"""What each minor resolves to: the newest patch that both conda-forge and upstream's images offer."""
DEFAULT = "1.34"
PATTERN = r"^v?1\.[1-9][0-9]{0,2}(\.(0|[1-9][0-9]{0,2}))?$"


def numbers(version: str) -> tuple[int, ...]:
    """Also reads a kubelet's version, such as v1.34.3-rc.1."""
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


def minor(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))


def resolve(asked: str, current: str = "", preferred: tuple[str, ...] = ()) -> str:
    """The exact version for `spec.version`. It stays at `current` if it can, and otherwise favours `preferred`."""
    asked = asked.removeprefix("v")
    if asked and minor(asked) not in PATCHES:
        raise InputError(f"spec.version: {asked} is not supported; choose from {', '.join(PATCHES)}")
    if len(numbers(asked)) == 3:
        return asked
    fitting = (each for each in (current, *preferred) if minor(each) in ([asked] if asked else PATCHES))
    return next(fitting, PATCHES[asked or DEFAULT])


def check_move(current: str, target: str) -> None:
    if numbers(target) < numbers(current):
        raise InputError(f"spec.version: {current} to {target} is a downgrade, which Kubernetes does not support")
    major, step = numbers(current)[:2]
    if numbers(target)[1] > step + 1:
        raise InputError(f"spec.version: {current} to {target} skips a minor version; go to {major}.{step + 1} first")
