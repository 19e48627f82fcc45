"""A client for Azure Resource Manager, on plain JSON."""

import asyncio
import itertools
import time
from collections.abc import Mapping
from typing import Any, Self

import msgspec
from yarl import URL

from hostplane.azure import clouds, resource_types
from hostplane.azure.config import CloudConfig
from hostplane.azure.credentials import Tokens
from hostplane.azure.errors import ArmError, OperationFailed, Unreachable
from hostplane.azure.ids import ResourceId, url_path
from hostplane.azure.retries import Pace, Patience
from hostplane.azure.transport import Answer, Route, Transport

Resource = dict[str, Any]
Resources = list[Resource]
Query = Mapping[str, str] | None

_ENDED_BADLY = ("Failed", "Canceled")


class ArmClient:
    """Every call retries what is worth retrying, waits for its operation to end, and raises `ArmError` if it fails."""

    def __init__(self, transport: Transport, endpoint: str, tokens: Tokens, patience: Patience) -> None:
        self._transport = transport
        self._endpoint = URL(endpoint)
        self._tokens = tokens
        self._patience = patience
        writes = Pace(10)
        self._paces = {"GET": Pace(25), "PUT": writes, "PATCH": writes, "DELETE": Pace(10)}

    @classmethod
    async def connect(
        cls,
        config: CloudConfig,
        environ: Mapping[str, str] | None = None,
        *,
        user_agent: str = "hostplane",
        patience: Patience | None = None,
    ) -> Self:
        """Find the endpoints and log in, so that a client that is returned has working credentials.

        `environ` may hold SSL_CERT_FILE, AZURE_ENVIRONMENT_FILEPATH, HTTPS_PROXY and NO_PROXY.
        """
        route = Route(environ or {})
        transport = Transport(route, config.user_agent.strip() or user_agent)

        async def fetch(url: str) -> Any:
            answer = await transport.exchange("GET", _parse_url(url), {})
            if answer.status != 200:
                raise answer.error()
            return answer.body

        try:
            endpoints = await clouds.resolve(config, environ or {}, fetch)
            tokens = Tokens(config, endpoints, route)
            await tokens.get()
            return cls(transport, endpoints.resource_manager, tokens, patience or Patience())
        except BaseException:
            await transport.close()
            raise

    async def close(self) -> None:
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def get(self, id: ResourceId, query: Query = None) -> Resource:
        return (await self._send("GET", self._url_of(id, query))).object()

    async def find(self, id: ResourceId, query: Query = None) -> Resource | None:
        """Like `get`, with None if ARM says that there is no such resource."""
        try:
            return await self.get(id, query)
        except ArmError as error:
            if error.not_found:
                return None
            raise

    async def list(self, subscription: str, group: str | None, type: str, query: Query = None) -> Resources:
        """Every resource of a type in a resource group, or in the subscription if `group` is None."""
        scope = [] if group is None else ["resourceGroups", group]
        path = url_path("subscriptions", subscription, *scope, "providers", *type.split("/"))
        return await self._pages(self._url(path, resource_types.api_version(type), query))

    async def list_children(self, parent: ResourceId, kind: str, query: Query = None) -> Resources:
        version = resource_types.api_version(f"{parent.type}/{kind}")
        return await self._pages(self._url(url_path(*parent.segments, kind), version, query))

    async def provider(self, subscription: str, namespace: str) -> Resource:
        """A resource provider's description, which holds each region's zones."""
        path = url_path("subscriptions", subscription, "providers", namespace)
        return (await self._send("GET", self._url(path, resource_types.PROVIDER_API_VERSION, None))).object()

    async def put(self, id: ResourceId, body: Resource, *, etag: str | None = None, create: bool = False) -> Resource:
        """Write a resource and return it as it then is. The error is `stale` if it no longer has `etag`, or if
        `create` is set and it exists. Both also happen when a write took effect and its answer was lost.
        """
        return await self._write("PUT", id, body, {"If-None-Match": "*"} if create else _if_match(etag))

    async def patch(self, id: ResourceId, body: Resource, *, etag: str | None = None) -> Resource:
        return await self._write("PATCH", id, body, _if_match(etag))

    async def delete(self, id: ResourceId, *, etag: str | None = None, query: Query = None) -> None:
        """Return once the resource is gone. One that never existed is gone too."""
        try:
            answer = await self._send("DELETE", self._url_of(id, query), _if_match(etag))
        except ArmError as error:
            if error.not_found:
                return
            raise
        await self._follow_operation(answer)

    async def _write(self, method: str, id: ResourceId, body: Resource, conditions: dict[str, str]) -> Resource:
        headers = {"Content-Type": "application/json", **conditions}
        answer = await self._send(method, self._url_of(id), headers, msgspec.json.encode(body))
        if await self._follow_operation(answer):
            return await self.get(id)
        # With no operation to follow, the resource's own state says when it is done.
        request, started = answer.request, time.monotonic()
        for attempt in itertools.count():
            state = _provisioning_state(answer)
            if state in _ENDED_BADLY:
                raise OperationFailed(0, state, f"the resource is in the state {state}", request=request)
            if state == "Succeeded" and answer.status != 202:
                break
            await self._before_poll(answer, attempt, started)
            answer = await self._send("GET", self._url_of(id))
        return answer.object()

    async def _follow_operation(self, accepted: Answer) -> bool:
        """Wait for the end of the operation that a write started. False if it started none."""
        status_url = accepted.headers.get("Azure-AsyncOperation")
        link = status_url or (accepted.headers.get("Location") if accepted.status == 202 else None)
        if not link:
            return False
        url, answer, started = self._own_url(link), accepted, time.monotonic()
        for attempt in itertools.count():
            await self._before_poll(answer, attempt, started)
            try:
                answer = await self._send("GET", url)
            except ArmError as error:
                if error.status == 404:  # of the operation; callers must not take it for the resource's absence
                    raise Unreachable(0, "OperationLost", error.message, request=accepted.request) from None
                raise
            if not status_url:
                if answer.status != 202:
                    break
            elif (status := str(answer.object().get("status")).capitalize()) == "Succeeded":
                break
            elif status in _ENDED_BADLY:
                raise OperationFailed.from_body(0, answer.body, accepted.request, status)
        return True

    async def _before_poll(self, last: Answer, attempt: int, started: float) -> None:
        pause = last.retry_after or self._patience.pause(attempt)
        if time.monotonic() + pause - started > self._patience.operation:
            raise Unreachable(0, "OperationTimedOut", "the operation has not ended in time", request=last.request)
        await asyncio.sleep(pause)

    async def _pages(self, url: URL) -> Resources:
        found: Resources = []
        seen = set()
        while url not in seen:
            seen.add(url)
            page = (await self._send("GET", url)).object()
            if not isinstance(page.get("value"), list):
                break
            found += page["value"]
            if not page.get("nextLink"):
                return found
            url = self._own_url(page["nextLink"])
        # Part of a list must not pass for the whole: callers delete what is missing from it.
        raise Unreachable(0, "MalformedAnswer", "a page has no value, or repeats", request=f"GET {url.path}")

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str] | None = None, data: bytes | None = None
    ) -> Answer:
        pace, started, attempt = self._paces[method], time.monotonic(), 0
        while True:
            await pace.turn()
            try:
                return await self._send_once(method, url, headers or {}, data)
            except ArmError as error:
                pause = self._patience.retry_in(error, attempt, time.monotonic() - started)
                if error.throttled:
                    pace.hold(min(error.retry_after or self._patience.pause(attempt), self._patience.waiting))
                if pause is None:
                    raise
                if not error.throttled:
                    await asyncio.sleep(pause)
            attempt += 1

    async def _send_once(self, method: str, url: URL, headers: Mapping[str, str], data: bytes | None) -> Answer:
        for _ in range(2):
            token = await self._tokens.get()
            answer = await self._transport.exchange(method, url, {**headers, "Authorization": f"Bearer {token}"}, data)
            if answer.status != 401:
                break
            self._tokens.discard(token)
        if answer.status >= 300:
            raise answer.error()
        return answer

    def _url_of(self, id: ResourceId, query: Query = None) -> URL:
        return self._url(url_path(*id.segments), resource_types.api_version(id.type), query)

    def _url(self, path: str, version: str, query: Query) -> URL:
        url = self._endpoint.with_path(self._endpoint.raw_path.rstrip("/") + path, encoded=True)
        return url.with_query({"api-version": version, **(query or {})})

    def _own_url(self, link: str) -> URL:
        """A link from an answer, if it is safe to send our token there."""
        url, own = _parse_url(link, encoded=" " not in link), self._endpoint
        if (url.scheme, (url.host or "").lower(), url.port) != (own.scheme, own.host, own.port) or url.user:
            raise ArmError(0, "ForeignLink", f"an answer links to {url.scheme}://{url.host}:{url.port}, not to {own}")
        return url


def _parse_url(text: str, *, encoded: bool = False) -> URL:
    try:
        URL(text)  # only this form checks the host and the port
        return URL(text, encoded=encoded)
    except ValueError as error:
        raise ArmError(0, "MalformedURL", str(error)) from None


def _if_match(etag: str | None) -> dict[str, str]:
    return {"If-Match": etag} if etag else {}


def _provisioning_state(answer: Answer) -> str:
    properties = answer.body.get("properties") if isinstance(answer.body, dict) else None
    return str((properties or {}).get("provisioningState", "Succeeded")).capitalize()
