"""How an installation is doing, in the words of its conditions."""

from typing import NamedTuple

from hostplane.errors import HostplaneError

NOT_SERVED = "the cluster does not serve"


class Verdict(NamedTuple):
    holds: bool | None
    reason: str
    message: str = ""


class InvalidError(HostplaneError):
    """No manifest can be had, so Valid is False. Unless it is `passing`, only new inputs are likely to help."""

    def __init__(self, message: str, reason: str = "ChartCannotBeRendered", *, passing: bool = False) -> None:
        super().__init__(message)
        self.reason, self.passing = reason, passing


class MissingKindsError(HostplaneError):
    """The chart holds kinds, each an apiVersion and a name, that the cluster does not serve."""

    def __init__(self, missing: set[tuple[str, str]]) -> None:
        listed = ", ".join(f"{kind} ({api_version})" for api_version, kind in sorted(missing))
        super().__init__(f"{NOT_SERVED} {listed}. It is installed once CRDs add what is missing, or values turn it off")
        self.missing = missing
