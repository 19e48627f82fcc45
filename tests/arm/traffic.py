"""The request log, injected faults and throttling."""

import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tests.arm.model import Refusal


@dataclass
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: dict | None
    at: float = field(default_factory=time.monotonic)
    status: int = 0  # until it is answered
    error: str = ""  # the code of a refusal

    def __str__(self):
        """Such as `PUT loadBalancers/kubernetes`."""
        return f"{self.method} {re.sub(r'(?i).*?/providers/[^/]+/', '', self.path, count=1)}"


class Log(list):
    """Every ARM request, refused ones too. Polls are reads; logins and metadata are not here."""

    @property
    def reads(self):
        return [request for request in self if request.method == "GET"]

    @property
    def writes(self):
        return [request for request in self if request.method != "GET"]

    @property
    def refused(self):
        return [request for request in self if request.status >= 400]


@dataclass
class Fault:
    """Fails the requests that match `method` and `path` (regular expressions) and `match`.

    when: "before" the request has any effect; "after" it has had its effect; or "operation", which accepts a write,
    ends its operation with `outcome` and leaves the resource Failed. A `status` of 0 drops the connection.
    """

    method: str = ".*"
    path: str = ""
    match: Callable[[Request], bool] | None = None
    when: str = "before"
    status: int = 500
    code: str = "InternalServerError"
    message: str = "An injected fault."
    retry_after: int | None = None
    outcome: str = "Failed"
    skip: int = 0  # matching requests to let through first
    times: float = 1  # math.inf for all of them
    hits: int = 0

    def strikes(self, request):
        if self.hits >= self.times or (self.when == "operation" and request.method == "GET"):
            return False
        if not re.fullmatch(self.method, request.method) or not re.search(self.path, request.path, re.IGNORECASE):
            return False
        if self.match and not self.match(request):
            return False
        self.skip -= 1
        self.hits += self.skip < 0
        return self.skip < 0

    def refusal(self):
        return Refusal(self.status, self.code, self.message, retry_after=self.retry_after)


class Bucket:
    def __init__(self, size, refill):
        self.size, self.refill = size, refill
        self.left, self.at = size, time.monotonic()

    def take(self, code):
        now = time.monotonic()
        self.left, self.at = min(self.size, self.left + (now - self.at) * self.refill), now
        if self.left < 1:
            raise Refusal(429, code, "Too many requests.", retry_after=math.ceil((1 - self.left) / self.refill))
        self.left -= 1


@dataclass
class Throttle:
    """Token buckets, as (size, refill per second). The defaults are Azure's."""

    reads: tuple = (250, 25)
    writes: tuple = (200, 10)
    deletes: tuple = (200, 10)
    network_reads: tuple = (10_000, 10_000 / 300)
    network_writes: tuple = (1000, 1000 / 300)
    _buckets: dict = field(default_factory=dict)

    def admit(self, request, principal):
        """Refuse the request, or return the header that says how many more may follow."""
        kind = {"GET": "reads", "DELETE": "deletes"}.get(request.method, "writes")
        subscription = request.path.lower().split("/")[2]
        bucket = self._bucket(kind, subscription, principal)
        bucket.take("SubscriptionRequestsThrottled")
        if "/providers/microsoft.network/" in request.path.lower():
            self._bucket("network_reads" if kind == "reads" else "network_writes", subscription).take("TooManyRequests")
        return {f"x-ms-ratelimit-remaining-subscription-{kind}": str(int(bucket.left))}

    def _bucket(self, kind, *scope):
        return self._buckets.setdefault((kind, *scope), Bucket(*getattr(self, kind)))
