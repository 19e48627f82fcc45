"""Kubernetes Events, sent in the background so that they never hold up or fail a pass."""

import asyncio
import logging
import time
from collections import OrderedDict

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, timestamp

log = logging.getLogger(__name__)

_BACKLOG = 1000
_REMEMBERED = 1000
_REPEAT_AFTER = 300  # seconds before an object's latest event is worth sending again
_MESSAGE_LENGTH = 1024


class Recorder:
    def __init__(self, client: Client, component: str) -> None:
        self._client, self._component = client, component
        self._backlog: asyncio.Queue[Object] = asyncio.Queue(_BACKLOG)
        self._latest: OrderedDict[str, tuple[str, str, float]] = OrderedDict()

    def normal(self, obj: Object, reason: str, message: str) -> None:
        self._record(obj, "Normal", reason, message)

    def warning(self, obj: Object, reason: str, message: str) -> None:
        self._record(obj, "Warning", reason, message)

    async def run(self) -> None:
        """Until cancelled."""
        while True:
            event = await self._backlog.get()
            try:
                await self._client.create(event)
            except HostplaneError as error:
                log.info("dropped the event %s: %s", event["reason"], error)
                self._latest.pop(event["involvedObject"]["uid"], None)  # so that its repeat is sent

    def _record(self, obj: Object, type_: str, reason: str, message: str) -> None:
        key, uid, message = Key.of(obj), obj["metadata"]["uid"], message[:_MESSAGE_LENGTH]
        latest = self._latest.get(uid)
        repeated = latest and latest[:2] == (reason, message) and time.monotonic() - latest[2] < _REPEAT_AFTER
        if repeated or self._backlog.full():
            return
        self._latest[uid] = (reason, message, time.monotonic())
        self._latest.move_to_end(uid)
        if len(self._latest) > _REMEMBERED:
            self._latest.popitem(last=False)
        now = timestamp()
        event = kinds.EVENT.new(
            f"{key.name[:200].rstrip('.-')}.{time.time_ns():x}",
            key.namespace or "default",
            involvedObject={"apiVersion": obj["apiVersion"], "kind": obj["kind"], "uid": uid, **key._asdict()},
            type=type_,
            reason=reason,
            message=message,
            source={"component": self._component},
            firstTimestamp=now,
            lastTimestamp=now,
            count=1,
        )
        self._backlog.put_nowait(event)
