"""One HTTPS exchange with Azure, through the CAs and the proxy that an environment names."""

import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib import request as urllib_request

import aiohttp
import msgspec
from yarl import URL

from hostplane.azure.errors import ArmError, Unreachable
from hostplane.errors import InputError

_CONNECTIONS = 256
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10, sock_read=60)


class Route:
    """How to reach Azure: `SSL_CERT_FILE`, `HTTPS_PROXY` and `NO_PROXY`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.ca_file = environ.get("SSL_CERT_FILE") or None
        self._proxy = environ.get("HTTPS_PROXY") or environ.get("https_proxy")
        self._direct = {"no": environ.get("NO_PROXY") or environ.get("no_proxy") or ""}

    def proxy_for(self, url: str | URL) -> str | None:
        if not self._proxy:
            return None
        direct = urllib_request.proxy_bypass_environment(URL(url).authority, self._direct)  # type: ignore[attr-defined]
        return None if direct else self._proxy


@dataclass(frozen=True, slots=True)
class Answer:
    request: str
    status: int
    headers: Mapping[str, str]
    body: Any  # None if it was not JSON

    @property
    def retry_after(self) -> float | None:
        text = self.headers.get("Retry-After", "")
        if text.isdecimal():
            return float(text)
        date = parsedate_tz(text)
        return max(0.0, mktime_tz(date) - time.time()) if date else None

    def error(self) -> ArmError:
        error = ArmError.from_body(self.status, self.body, self.request, f"HTTP{self.status}")
        error.retry_after = self.retry_after
        return error

    def object(self) -> dict[str, Any]:
        if not isinstance(self.body, dict):
            raise Unreachable(0, "MalformedAnswer", "the answer is not a JSON object", request=self.request)
        return self.body


class Transport:
    def __init__(self, route: Route, user_agent: str) -> None:
        try:
            context = ssl.create_default_context(cafile=route.ca_file)
        except OSError as error:
            raise InputError(f"SSL_CERT_FILE: cannot use {route.ca_file}: {error.strerror}") from None
        self._route = route
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=context, limit=_CONNECTIONS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": user_agent, "Accept": "application/json"},
            timeout=_TIMEOUT,
        )

    async def exchange(self, method: str, url: URL, headers: Mapping[str, str], data: bytes | None = None) -> Answer:
        request = f"{method} {url.path}"
        try:
            async with self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False, proxy=self._route.proxy_for(url)
            ) as response:
                content = await response.read()
        except aiohttp.ClientResponseError as error:  # its text may hold the proxy's password
            raise Unreachable(0, "Unreachable", f"{error.status} {error.message}", request=request) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unreachable(0, "Unreachable", str(error) or "no answer in time", request=request) from None
        try:
            body = msgspec.json.decode(content)
        except msgspec.DecodeError:
            body = None
        return Answer(request, response.status, response.headers, body)

    async def close(self) -> None:
        await self._session.close()
