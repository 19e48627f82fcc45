"""Starting a throwaway cluster from any code, whether or not it runs an event loop."""

import asyncio
import threading
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from os import PathLike
from typing import Any, Self

from hostplane.api.cluster import spec_of
from hostplane.testing import preloading
from hostplane.testing.running import Cluster
from hostplane.testing.throwaway import throwaway


def cluster(
    version: str | None = None,
    *,
    manifests: Iterable[str | PathLike[str]] = (),
    spec: Mapping[str, Any] | None = None,
    without: Collection[str] = (),
) -> "Handle":
    """A new cluster, for `with` or `async with`. It ends with the block, or with this process however that ends.

    `manifests` are files or folders to apply first. `spec` is a HostedControlPlane's. `without` names components to
    leave out, such as kube-scheduler.
    """
    wanted = spec_of({"spec": {**(spec or {}), **({"version": version} if version else {})}})
    return Handle(throwaway(wanted, without=without, objects=preloading.read(manifests)))


class Handle:
    """The cluster is held by a thread of its own, so that it can start while the caller does something else."""

    def __init__(self, lifetime: AbstractAsyncContextManager[Cluster]) -> None:
        self._lifetime = lifetime
        self._ready: Future[Cluster] = Future()
        self._released: Future[None] = Future()
        self._ready.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), name="hostplane", daemon=True)

    def begin(self) -> Self:
        """Start the cluster without waiting for it."""
        if self._thread.ident is None:
            self._thread.start()
        return self

    def release(self) -> None:
        """End the cluster without waiting for that."""
        if not self._released.done():
            self._released.set_result(None)

    def close(self) -> None:
        self.release()
        if self._thread.ident is not None:
            self._thread.join()

    def __enter__(self) -> Cluster:
        try:
            return self.begin()._ready.result()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Cluster:
        try:
            return await asyncio.wrap_future(self.begin()._ready)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    async def _run(self) -> None:
        holding = asyncio.create_task(self._hold())
        await asyncio.wrap_future(self._released)
        holding.cancel()
        with suppress(asyncio.CancelledError):
            await holding

    async def _hold(self) -> None:
        try:
            async with self._lifetime as running:
                self._ready.set_result(running)
                await asyncio.Event().wait()
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)
