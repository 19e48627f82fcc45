"""Requests to one API server."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.config import Config
from hostplane.kube.credentials import Credentials
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key

_ATTEMPTS = 10  # client-go's count for answers that carry Retry-After
_PAGE_SIZE = 500
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}

Query = Mapping[str, str]


class KubeError(HostplaneError):
    """A request failed."""


class UnreachableError(KubeError):
    """No answer came, so a write may or may not have happened."""


class UnknownKindError(KubeError):
    """The cluster does not serve that kind."""


class ApiError(KubeError):
    """The API server answered with a failure. 409 is a stale resourceVersion or a name that is taken."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.reason = status, reason

    @property
    def is_refusal(self) -> bool:
        """Whether the object is at fault. An apply with a field of the wrong name or type is answered with 500."""
        return self.status in (400, 413, 422) or "failed to create typed patch object" in str(self)


class NotFoundError(ApiError):
    pass


class ConflictError(ApiError):
    pass


class _Page(msgspec.Struct):
    metadata: Object
    items: list[msgspec.Raw] | None = None


class Client:
    """Use with `async with`. `max_bytes` bounds one answer, and what an informer on this client may hold."""

    def __init__(
        self,
        config: Config,
        *,
        agent: str = "hostplane",
        timeout: float = 30,
        max_bytes: int = 2**31,
        at_once: int = 64,
    ) -> None:
        self.config, self.max_bytes = config, max_bytes
        self._agent, self._timeout = agent, timeout
        self._credentials = Credentials(config)
        self._kinds = {(kind.api_version, kind.name): kind for kind in kinds.BUILT_IN}
        # Each watch holds a connection, so only ordinary requests are limited.
        self._in_flight = asyncio.Semaphore(at_once)
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers={"User-Agent": agent})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._session.close()

    async def get(self, kind: Kind, name: str, namespace: str = "", subresource: str = "") -> Object:
        return await self.request("GET", kind.path(name, namespace, subresource))

    async def find(self, kind: Kind, name: str, namespace: str = "") -> Object | None:
        try:
            return await self.get(kind, name, namespace)
        except NotFoundError:
            return None

    async def list_all(self, kind: Kind, namespace: str = "", *, labels: str = "", fields: str = "") -> list[Object]:
        pages = self.pages(kind, namespace, {"labelSelector": labels, "fieldSelector": fields})
        return [decode(kind, item) async for _, items in pages for item in items]

    async def pages(self, kind: Kind, namespace: str, query: Query) -> AsyncIterator[tuple[str, list[msgspec.Raw]]]:
        """The list's resourceVersion with each page of items, undecoded so that only one is large at a time."""
        query = {"limit": str(_PAGE_SIZE), **query}
        while True:
            body = await self.send("GET", kind.path(namespace=namespace), query=query)
            page = msgspec.json.decode(body, type=_Page)
            yield page.metadata.get("resourceVersion", ""), page.items or []
            if not page.metadata.get("continue"):
                return
            query = {**query, "continue": page.metadata["continue"]}

    async def create(self, obj: Object, *, dry_run: bool = False) -> Object:
        path = (await self.kind_of(obj)).path(namespace=obj["metadata"].get("namespace", ""))
        return await self.request("POST", path, obj, query=self._write_options(dry_run))

    async def replace(self, obj: Object, subresource: str = "") -> Object:
        """PUT a whole object as it was read; its resourceVersion makes this a compare-and-swap."""
        return await self.request("PUT", await self._path_of(obj, subresource), obj)

    async def apply(self, obj: Object, subresource: str = "", *, manager: str = "", dry_run: bool = False) -> Object:
        """Server-side apply, taking over fields that others hold."""
        query = {**self._write_options(dry_run), "force": "true", "fieldManager": manager or self._agent}
        path = await self._path_of(obj, subresource)
        return await self.request("PATCH", path, obj, query=query, content_type="application/apply-patch+yaml")

    async def patch(
        self, kind: Kind, key: Key, patch: Any, subresource: str = "", *, how: str = "merge", dry_run: bool = False
    ) -> Object:
        """`how` is merge, strategic or json. A metadata.resourceVersion in the patch makes it a compare-and-swap."""
        path = kind.path(key.name, key.namespace, subresource)
        return await self.request(
            "PATCH", path, patch, query={"dryRun": "All" * dry_run}, content_type=_PATCH_TYPES[how]
        )

    async def delete(self, kind: Kind, name: str, namespace: str = "", **options: Any) -> None:
        """Done if the object is already gone. `options` are DeleteOptions, such as `preconditions`."""
        try:
            await self.send("DELETE", kind.path(name, namespace), {"propagationPolicy": "Background", **options})
        except NotFoundError:
            return

    async def set_finalizer(self, obj: Object, finalizer: str, *, present: bool) -> Object:
        """Add or drop one finalizer, provided that nobody has changed `obj` since it was read."""
        held = obj["metadata"].get("finalizers", [])
        if (finalizer in held) == present:
            return obj
        wanted = [*held, finalizer] if present else [each for each in held if each != finalizer]
        patch = {"metadata": {"finalizers": wanted, "resourceVersion": obj["metadata"]["resourceVersion"]}}
        return await self.patch(await self.kind_of(obj), Key.of(obj), patch)

    async def kind_of(self, obj: Object) -> Kind:
        api_version, name = obj["apiVersion"], obj["kind"]
        if (api_version, name) not in self._kinds:
            try:
                resources = (await self.request("GET", kinds.group_path(api_version)))["resources"]
            except NotFoundError:
                resources = []
            for each in resources:
                if "/" not in each["name"]:
                    self.learn(Kind(api_version, each["kind"], each["name"], each["namespaced"]))
        if kind := self._kinds.get((api_version, name)):
            return kind
        raise UnknownKindError(f"the cluster does not serve the kind {name} of {api_version}")

    def learn(self, *known: Kind) -> None:
        """Spare the discovery request for these kinds."""
        self._kinds |= {(kind.api_version, kind.name): kind for kind in known}

    async def request(self, method: str, path: str, body: Any = None, **options: Any) -> Object:
        """`send`, for an answer in JSON."""
        return msgspec.json.decode(await self.send(method, path, body, **options), type=Object)

    async def send(
        self, method: str, path: str, body: Any = None, *, query: Query | None = None, content_type: str = ""
    ) -> bytes:
        timeout = aiohttp.ClientTimeout(total=self._timeout)
        async with self._in_flight, self._open(method, path, query or {}, timeout, body, content_type) as response:
            return await self._read(response)

    @asynccontextmanager
    async def stream(self, path: str, query: Query, *, silence: float | None) -> AsyncIterator[AsyncIterator[bytes]]:
        """The lines of a long answer, such as a watch or a log. It fails after `silence` seconds without a byte."""
        timeout = aiohttp.ClientTimeout(connect=self._timeout, sock_read=silence)
        async with self._open("GET", path, query, timeout) as response:
            lines = self._lines(response)
            try:
                yield lines
            finally:
                await lines.aclose()

    async def _lines(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
        # aiohttp's own line reader refuses lines as long as a large ConfigMap.
        pending = bytearray()
        async for chunk in response.content.iter_any():
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    yield bytes(line)
            self.check_size(len(pending))
        if pending:
            yield bytes(pending)

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise KubeError(f"{self.config.server} sent more than the limit of {self.max_bytes // 2**20} MiB")

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            self.check_size(len(body))
        return bytes(body)

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        query: Query,
        timeout: aiohttp.ClientTimeout,
        body: Any = None,
        content_type: str = "",
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        config = self.config
        if self._session.closed:
            raise UnreachableError(f"the connection to {config.server} is closed")
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                identity = await self._credentials.current()
                headers = {"Content-Type": content_type or "application/json", "Accept-Encoding": "identity"}
                async with self._session.request(
                    method,
                    URL(config.server + path, encoded=True).with_query({k: v for k, v in query.items() if v}),
                    data=None if body is None else msgspec.json.encode(body),
                    headers=headers | ({"Authorization": f"Bearer {identity.token}"} if identity.token else {}),
                    ssl=identity.context,
                    server_hostname=config.server_name or None,
                    proxy=config.proxy or None,
                    allow_redirects=False,
                    timeout=timeout,
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    error = api_error(response.status, await self._read(response))
                    wait = response.headers.get("Retry-After", "")
                if error.status == 401:
                    self._credentials.refused(identity)
                    if attempt == 1:
                        continue
                # An eviction that a budget forbids is a 429 too, but one for its caller to handle.
                if not wait.isdigit() or attempt == _ATTEMPTS or path.endswith("/eviction"):
                    raise error
                await asyncio.sleep(min(int(wait), 10))
        except (aiohttp.ClientError, TimeoutError) as failure:
            raise UnreachableError(f"cannot reach {config.server}: {str(failure) or 'timed out'}") from failure

    async def _path_of(self, obj: Object, subresource: str) -> str:
        key = Key.of(obj)
        return (await self.kind_of(obj)).path(key.name, key.namespace, subresource)

    @staticmethod
    def _write_options(dry_run: bool) -> Query:
        return {"fieldValidation": "Strict", "dryRun": "All" if dry_run else ""}


def decode(kind: Kind, raw: msgspec.Raw) -> Object:
    """A listed or watched object. Lists leave out the kind, and nothing that we do reads managedFields."""
    obj = {"apiVersion": kind.api_version, "kind": kind.name} | msgspec.json.decode(raw, type=Object)
    metadata: Any = obj["metadata"]
    metadata.pop("managedFields", None)
    return obj


def api_error(status: int, body: bytes | msgspec.Raw) -> ApiError:
    try:
        details = msgspec.json.decode(body, type=Object)
    except msgspec.DecodeError:
        details = {"message": bytes(body)[:500].decode(errors="replace").strip()}
    error = {404: NotFoundError, 409: ConflictError}.get(status, ApiError)
    return error(details.get("code", status), details.get("message") or f"HTTP {status}", details.get("reason", ""))
