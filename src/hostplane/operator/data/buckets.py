"""S3 and Azure Blob Storage. Credentials come from the spec's Secret alone, never from the operator's surroundings."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import AzureStore, S3Store

from hostplane.api.backup import S3, AzureBlob
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.config import url
from hostplane.operator.data.archive import Chunks
from hostplane.operator.data.gate import Gate
from hostplane.operator.data.listening import LOOPBACK, listening

_PART = 5 * 2**20  # the smallest that S3 takes
_RANGE = 2 * 2**20
_ANSWERS = 4 * 2**20  # to one call: a range, or a list of some thousand backups
_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(minutes=3)}


@asynccontextmanager
async def connect(
    place: S3 | AzureBlob, secret: Mapping[str, str], may_call: Callable[[str], bool]
) -> AsyncIterator["Bucket"]:
    gate = Gate(may_call)
    async with listening(gate.serve) as port:
        yield Bucket(place, secret, gate, url(LOOPBACK, port, "http"))


class Bucket:
    def __init__(self, place: S3 | AzureBlob, secret: Mapping[str, str], gate: Gate, proxy: str) -> None:
        self._gate, self._secret = gate, secret
        credential = _credential(place, secret)
        options: dict[str, Any] = {
            "prefix": place.prefix,
            "credential_provider": lambda: credential,
            "client_options": {"proxy_url": proxy, "allow_http": True, "timeout": "120s"},
            "retry_config": _RETRIES,
            **({"endpoint": place.endpoint.rstrip("/")} if place.endpoint else {}),
        }
        root = f"s3://{place.bucket}" if isinstance(place, S3) else f"az://{place.container}"
        self._root = f"{root}/{place.prefix or ''}".rstrip("/")
        with self._call(""):
            self._store = (
                S3Store(place.bucket, region=place.region, disable_bulk_delete=True, **options)
                if isinstance(place, S3)
                else AzureStore(place.container, account_name=place.account, **options)
            )

    def locate(self, path: str) -> str:
        return f"{self._root}/{path}"

    async def put(self, path: str, chunks: Chunks) -> None:
        with self._call(path):
            await self._store.put_async(path, chunks, chunk_size=_PART, max_concurrency=1)

    async def get(self, path: str) -> Chunks:
        with self._call(path):
            size = (await self._store.head_async(path))["size"]
        for start in range(0, size, _RANGE):
            with self._call(path):
                chunk = await self._store.get_range_async(path, start=start, end=min(start + _RANGE, size))
            yield bytes(chunk)

    async def names(self, folder: str) -> list[str]:
        with self._call(folder):
            listed = await self._store.list_with_delimiter_async(folder)
        return [each["path"].rpartition("/")[2] for each in listed["objects"]]

    async def delete(self, path: str) -> None:
        with self._call(path):
            await self._store.delete_async(path)

    @contextmanager
    def _call(self, path: str) -> Iterator[None]:
        self._gate.allowance, self._gate.refusal = _ANSWERS, ""
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"{self.locate(path)} does not exist, or its bucket does not") from None
        except BaseException as error:
            if not isinstance(error, BaseError | ValueError) and type(error).__name__ != "PanicException":
                raise
            raise HostplaneError(f"{self.locate(path)}: {self._gate.refusal or self._cause(error)}") from None

    def _cause(self, error: BaseException) -> str:
        """A URL's query may be a signature, and a server may quote what it was sent."""
        cause = re.sub(r"(https?://[^\s?]+)\?\S+", r"\1", str(error).partition("\n\nDebug source")[0])
        for value in filter(None, map(str.strip, self._secret.values())):
            cause = cause.replace(value, "...")
        return " ".join(cause[:600].split())


def _credential(place: S3 | AzureBlob, secret: Mapping[str, str]) -> dict[str, str | None]:
    def given(**keys: str) -> dict[str, str | None]:
        return {name: value for name, key in keys.items() if (value := secret.get(key, "").strip())}

    if isinstance(place, S3):
        needed = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        found = given(access_key_id="AWS_ACCESS_KEY_ID", secret_access_key="AWS_SECRET_ACCESS_KEY")
        found = found | given(token="AWS_SESSION_TOKEN") if len(found) == 2 else {}
    else:
        needed = "AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN"
        found = given(access_key="AZURE_STORAGE_ACCOUNT_KEY") or given(sas_token="AZURE_STORAGE_SAS_TOKEN")
    if not found or not all(re.fullmatch("[!-~]+", value or "") for value in found.values()):
        raise InputError(f"the Secret {place.credentials.name} must hold {needed}, each as one word")
    return found | {"expires_at": None}
