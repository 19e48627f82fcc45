"""Which endpoints a cloud config means. Credentials never go to the public cloud because a lookup failed."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from hostplane import documents
from hostplane.azure.config import CloudConfig
from hostplane.azure.ids import same_id
from hostplane.errors import InputError


@dataclass(frozen=True)
class Endpoints:
    resource_manager: str
    login: str
    audience: str


_PUBLIC = Endpoints(
    "https://management.azure.com", "https://login.microsoftonline.com", "https://management.core.windows.net/"
)
_GOVERNMENT = Endpoints(
    "https://management.usgovcloudapi.net",
    "https://login.microsoftonline.us",
    "https://management.core.usgovcloudapi.net",
)
_CHINA = Endpoints(
    "https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn", "https://management.core.chinacloudapi.cn"
)
CLOUDS = {
    "AzurePublicCloud": _PUBLIC,
    "AzureCloud": _PUBLIC,
    "AzureUSGovernmentCloud": _GOVERNMENT,
    "AzureUSGovernment": _GOVERNMENT,
    "AzureChinaCloud": _CHINA,
}


class _Authentication(msgspec.Struct, rename="camel"):
    login_endpoint: str = ""
    audiences: list[str] = []


class _Described(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_manager: str = ""
    authentication: _Authentication = msgspec.field(default_factory=_Authentication)


async def resolve(config: CloudConfig, environ: Mapping[str, str], fetch: Callable[[str], Awaitable[Any]]) -> Endpoints:
    """The endpoints from an environment file, from the endpoint's own description, or of a well-known cloud."""
    if same_id(config.cloud, "AzureStackCloud") and (path := environ.get("AZURE_ENVIRONMENT_FILEPATH")):
        return _from_file(path)
    known = next((cloud for name, cloud in CLOUDS.items() if same_id(name, config.cloud or "AzureCloud")), None)
    if config.resource_manager_endpoint:
        endpoint = _https(config.resource_manager_endpoint, "resourceManagerEndpoint")
        if known is None or endpoint != known.resource_manager:
            url = f"{endpoint}/metadata/endpoints?api-version=2019-05-01"
            return _from_metadata(await fetch(url), url, config.cloud, endpoint)
    if known is None:
        raise InputError(
            f"cloud {config.cloud!r} is not one of {', '.join(CLOUDS)}. Name its endpoints with "
            "resourceManagerEndpoint or, for AzureStackCloud, with AZURE_ENVIRONMENT_FILEPATH"
        )
    return known


def _from_file(path: str) -> Endpoints:
    document = documents.load_one(documents.read(Path(path)), path)
    if not isinstance(audience := document.get("tokenAudience"), str) or not audience:
        raise InputError(f"{path}: tokenAudience is missing")
    manager, login = (
        _https(document.get(key), f"{path}: {key}") for key in ("resourceManagerEndpoint", "activeDirectoryEndpoint")
    )
    return Endpoints(manager, login, audience)


def _from_metadata(body: Any, url: str, cloud: str, endpoint: str) -> Endpoints:
    try:
        clouds = msgspec.convert(body, list[_Described])
    except msgspec.ValidationError as error:
        raise InputError(f"{url} is not a list of clouds: {error}") from None
    entry = next((entry for entry in clouds if not cloud or same_id(entry.name, cloud)), None)
    if entry is None:
        raise InputError(f"{url} describes no cloud named {cloud!r}, only {[entry.name for entry in clouds]}")
    if not entry.authentication.audiences:
        raise InputError(f"{url} names no token audience")
    return Endpoints(
        _https(entry.resource_manager or endpoint, f"{url}: resourceManager"),
        _https(entry.authentication.login_endpoint, f"{url}: loginEndpoint"),
        entry.authentication.audiences[0],
    )


def _https(url: object, what: str) -> str:
    if not isinstance(url, str) or not url.rstrip("/").startswith("https://"):
        raise InputError(f"{what} must be an https:// URL")
    return url.rstrip("/")
