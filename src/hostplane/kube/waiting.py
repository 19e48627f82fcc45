"""Waiting, by watch, for one object to reach a state."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind, Object


async def states(client: Client, kind: Kind, name: str, namespace: str = "") -> AsyncGenerator[Object | None, None]:
    """The object as it is now and after each change, or None while it does not exist. Outages are waited out."""
    informer = Informer(client, kind, namespace, fields=f"metadata.name={name}")
    changed = asyncio.Event()
    informer.on_touch(lambda _: changed.set())
    watching = asyncio.create_task(informer.run())
    try:
        await informer.synced.wait()
        while True:
            changed.clear()
            yield informer.get(name, namespace)
            await changed.wait()
    finally:
        watching.cancel()


async def until(
    client: Client, kind: Kind, name: str, namespace: str = "", *, holds: Callable[[Object], object] = bool
) -> Object:
    """The object, once it exists and `holds`."""
    async with aclosing(states(client, kind, name, namespace)) as each:
        while not ((obj := await anext(each)) and holds(obj)):
            pass
        return obj


async def until_gone(client: Client, kind: Kind, name: str, namespace: str = "") -> None:
    async with aclosing(states(client, kind, name, namespace)) as each:
        while await anext(each):
            pass
