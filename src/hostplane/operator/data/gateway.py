"""Requests to one etcd member, through its JSON gateway. 64-bit numbers come as text, and zeros are left out."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import msgspec

from hostplane.api.cluster import Spec
from hostplane.errors import HostplaneError
from hostplane.kube.client import ApiError, Client, KubeError, UnreachableError
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.operator.data.archive import MAX_ENTRIES, MAX_FRAME_BYTES

T = TypeVar("T")

MAX_OPERATIONS, MAX_REQUEST_BYTES = 128, 2**20  # etcd's defaults are 128 and 1.5 MiB
_DEFAULT_QUOTA = 2 * 2**30
_PAGE_BYTES = 2**20  # the gateway of etcd 3.4 fails past 4 MiB
_FIRST_PAGE = 256
_PATIENCE = 10
_RESOURCE_EXHAUSTED = 8  # gRPC's code


class Reply(msgspec.Struct):
    revision: int = 0
    member_id: int = 0


class KeyValue(msgspec.Struct, gc=False):
    key: bytes
    value: bytes = b""
    lease: int = 0


class Range(msgspec.Struct):
    header: Reply
    kvs: list[KeyValue] = []
    more: bool = False


class Status(msgspec.Struct, rename="camel"):
    header: Reply
    db_size: int = 0
    db_size_in_use: int = 0
    leader: int = 0
    errors: list[str] = []


class Alarm(msgspec.Struct):
    alarm: str = "NONE"
    member_id: int = msgspec.field(name="memberID", default=0)


class _Alarms(msgspec.Struct):
    alarms: list[Alarm] = []


class _Lease(msgspec.Struct, rename=str.upper):
    id: int = 0
    ttl: int = 0


class _Outcome(msgspec.Struct):
    succeeded: bool = False


class _Nothing(msgspec.Struct):
    pass


def quota(spec: Spec) -> float:
    """In bytes. etcd reads zero as its default, and less as none."""
    with suppress(ValueError):
        if asked := int(str(spec.components.of("etcd").extra_args.get("quota-backend-bytes", 0)), 0):
            return asked if asked > 0 else float("inf")
    return _DEFAULT_QUOTA


def below(prefix: bytes) -> Object:
    """The range of all keys that start with it."""
    return {"key": prefix, "range_end": prefix[:-1] + bytes([prefix[-1] + 1])}


def put(key: bytes, value: bytes, lease: int = 0) -> Object:
    return {"request_put": {"key": key, "value": value, **({"lease": str(lease)} if lease else {})}}


def delete(keys: Object) -> Object:
    return {"request_delete_range": keys}


class Etcd(Client):
    def __init__(self, config: Config, timeout: float = 60) -> None:
        super().__init__(config, timeout=timeout, max_bytes=MAX_FRAME_BYTES)

    async def read(self, key: bytes) -> Range:
        return await self._call("kv/range", Range, key=key)

    async def revision(self) -> int:
        """The newest, on a quorum's word."""
        return (await self.read(b"revision")).header.revision

    async def scan(self, prefix: bytes, revision: int) -> AsyncIterator[list[KeyValue]]:
        """The next page is fetched while the caller works on this one."""
        keys = below(prefix) | {"revision": str(revision)}
        coming = asyncio.create_task(self._page(keys, _FIRST_PAGE))
        try:
            while (page := await coming).more:
                size = sum(len(each.key) + len(each.value) for each in page.kvs)
                limit = min(len(page.kvs) * _PAGE_BYTES // size + 1, len(page.kvs) * 4, MAX_ENTRIES)
                coming = asyncio.create_task(self._page(keys | {"key": page.kvs[-1].key + b"\0"}, limit))
                yield page.kvs
            yield page.kvs
        finally:
            coming.cancel()

    async def change(self, *operations: Object, provided: Sequence[Object] = ()) -> bool:
        """All or none. False if a comparison in `provided` fails."""
        return (await self._call("kv/txn", _Outcome, compare=provided, success=operations)).succeeded

    async def grant(self, ttl: int) -> int:
        return (await self._call("lease/grant", _Lease, TTL=str(ttl))).id

    async def time_to_live(self, lease: int) -> int:
        """Seconds; -1 if it has expired."""
        return (await self._call("lease/timetolive", _Lease, ID=str(lease))).ttl

    async def status(self) -> Status:
        async with _promptly(self.config):
            return await self._call("maintenance/status", Status)

    async def alarms(self) -> list[Alarm]:
        return (await self._call("maintenance/alarm", _Alarms, action="GET")).alarms

    async def disarm(self, alarm: Alarm) -> None:
        await self._call(
            "maintenance/alarm", _Nothing, action="DEACTIVATE", alarm=alarm.alarm, memberID=str(alarm.member_id)
        )

    async def compact(self, revision: int) -> None:
        try:
            await self._call("kv/compaction", _Nothing, revision=str(revision), physical=True)
        except ApiError as error:
            if "has been compacted" not in str(error):
                raise

    async def defragment(self) -> None:
        await self._call("maintenance/defragment", _Nothing)

    async def _page(self, keys: Object, limit: int) -> Range:
        """etcd limits an answer by count alone, so one that turns out too large is asked for again, smaller."""
        while True:
            try:
                return await self._call("kv/range", Range, **keys, limit=str(limit))
            except KubeError as error:
                too_large = error.status == _RESOURCE_EXHAUSTED if isinstance(error, ApiError) else True
                if limit == 1 or not too_large or isinstance(error, UnreachableError):
                    raise
            limit = max(limit // 8, 1)

    async def _call(self, method: str, answer: type[T], **request: Any) -> T:
        return msgspec.json.decode(await self.send("POST", f"/v3/{method}", request), type=answer, strict=False)


@asynccontextmanager
async def connect(members: Sequence[Config]) -> AsyncIterator[Etcd]:
    """To the first member that is part of a quorum."""
    for config in members:
        async with Etcd(config) as etcd:
            try:
                async with _promptly(config):
                    await etcd.revision()
            except KubeError as error:
                failure = error
                continue
            yield etcd
            return
    raise HostplaneError(f"etcd does not answer: {failure}")


@asynccontextmanager
async def _promptly(config: Config) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE):
            yield
    except TimeoutError:
        raise UnreachableError(f"cannot reach {config.server}: timed out") from None
