"""Turns at copying data, so that the operator's memory does not grow with the number of clusters that want to."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hostplane.errors import HostplaneError

_LONGEST_MINUTES = 15


class Slots:
    """Copies that depend on a spec's server queue apart, so that a slow one holds up no clone."""

    def __init__(self) -> None:
        self._local, self._remote = asyncio.Semaphore(2), asyncio.Semaphore(2)

    @asynccontextmanager
    async def turn(self, *, remote: bool) -> AsyncIterator[None]:
        async with self._remote if remote else self._local:
            try:
                async with asyncio.timeout(_LONGEST_MINUTES * 60):
                    yield
            except TimeoutError:
                raise HostplaneError(f"the copy took more than {_LONGEST_MINUTES} minutes") from None
