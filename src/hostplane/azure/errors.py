"""What can go wrong in a call to Azure, sorted by what the caller should do about it."""

from typing import Any, Self

from hostplane.errors import HostplaneError

_BUSY = {"RetryableErrorDueToAnotherOperation", "AnotherOperationInProgress"}
_PASSING = {
    "CanceledAndSupersededDueToAnotherOperation",
    "InternalExecutionError",
    "InternalOperationError",
    "InternalServerError",
    "OperationPreempted",
    "ReferencedResourceNotProvisioned",
    "RetryableError",
}


class ArmError(HostplaneError):
    """A call failed. `status` is the HTTP status, or 0 if the failure was not an HTTP answer."""

    def __init__(self, status: int, code: str, message: str, *, request: str = "", details: tuple[str, ...] = ()):
        super().__init__(f"{request or 'Azure'}: {code}: {message}")
        self.status = status
        self.code = code
        self.message = message
        self.codes = frozenset({code, *details})
        self.retry_after: float | None = None

    @classmethod
    def from_body(cls, status: int, body: Any, request: str, default_code: str) -> Self:
        """Read `{error: {code, message, details}}`. A gateway in front of ARM may send anything else."""
        error = body.get("error") if isinstance(body, dict) else None
        if not isinstance(error, dict):
            return cls(status, default_code, "Azure gave no reason", request=request)
        details = [detail for detail in error.get("details") or () if isinstance(detail, dict)]
        message = " ".join(dict.fromkeys(str(part["message"]) for part in (error, *details) if part.get("message")))
        codes = tuple(str(detail.get("code")) for detail in details)
        return cls(status, str(error.get("code") or default_code), message, request=request, details=codes)

    @property
    def not_found(self) -> bool:
        """ARM itself says that the resource is not there. A bare 404, or an unknown subscription, proves nothing."""
        return self.status == 404 and self.code.endswith("NotFound") and self.code != "SubscriptionNotFound"

    @property
    def stale(self) -> bool:
        """The resource changed, or came to exist, since it was read: read it again."""
        return self.status == 412

    @property
    def busy(self) -> bool:
        """Another operation holds the resource."""
        return not self.codes.isdisjoint(_BUSY)

    @property
    def throttled(self) -> bool:
        return self.status == 429 and not self.busy and self.codes.isdisjoint(_PASSING)

    @property
    def denied(self) -> bool:
        """The credentials were rejected, or lack the right."""
        return self.status in (401, 403)

    @property
    def transient(self) -> bool:
        """The same request may succeed later. If it was a write, it may also have taken effect."""
        return self.status in (408, 429) or self.status >= 500 or not self.codes.isdisjoint(_BUSY | _PASSING)

    @property
    def invalid(self) -> bool:
        """Azure refused what the request said, and will do so again."""
        return self.status in (400, 409, 422) and not self.transient


class Unreachable(ArmError):
    """No usable answer came."""

    @property
    def transient(self) -> bool:
        return True


class OperationFailed(ArmError):
    """Azure accepted a write and could not finish it. The resource may be left in the state `Failed`."""

    @property
    def transient(self) -> bool:
        return super().transient or self.code == "Canceled"

    @property
    def invalid(self) -> bool:
        return not self.transient
