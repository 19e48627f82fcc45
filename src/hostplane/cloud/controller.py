"""What the controllers share. Each looks at all of its objects in one pass, so that Azure is asked once for many."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from hostplane.cloud.connection import Cloud, Connection
from hostplane.cloud.options import Options
from hostplane.kube.client import Client
from hostplane.kube.events import Recorder
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.queue import Queue

_GATHER_SECONDS = 0.02  # lets the rest of a burst arrive


@dataclass(frozen=True)
class Context:
    options: Options
    kube: Client
    events: Recorder
    connection: Connection
    services: Informer
    nodes: Informer  # those that pass --node-filter-requirements
    all_nodes: Informer


class Controller(ABC):
    name: ClassVar[str]

    def __init__(self, context: Context) -> None:
        self.context, self.options, self.kube, self.events = context, context.options, context.kube, context.events
        self._queue = Queue(self.name, self._pass, workers=1)
        context.connection.on_swap(self.wake)

    @abstractmethod
    async def reconcile(self, cloud: Cloud) -> float | None:
        """Returns the seconds after which to look again if nothing happens."""

    def wake(self) -> None:
        self._queue.add("batch")

    def watch(self, informer: Informer, interest: Callable[[Object], object]) -> None:
        """Wake when `interest` in an object changes. None stands for no interest at all."""

        def compare(old: Object | None, new: Object | None) -> None:
            if (old and interest(old)) != (new and interest(new)):
                self.wake()

        informer.on_change(compare)

    async def run(self, delay: float) -> None:
        await asyncio.sleep(delay)
        self.wake()
        await self._queue.run()

    async def _pass(self, _: str) -> float | None:
        await asyncio.sleep(_GATHER_SECONDS)
        async with self.context.connection.use() as cloud:
            return await self.reconcile(cloud) if cloud else None
