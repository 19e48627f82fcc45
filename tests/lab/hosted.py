"""Joining a hosted cluster, and waiting for objects in any cluster."""

import asyncio
import shlex

from hostplane.kube import waiting
from hostplane.kube.objects import dig, is_true
from tests.support.waiting import PATIENCE


async def join(hostplane, name, node):
    """Run the line that `join-command` prints, as a user would."""
    await node.run(*shlex.split(await hostplane("join-command", name)))


async def until(client, kind, name, namespace="", *, holds=bool):
    """The object, once it exists and `holds`."""
    try:
        async with asyncio.timeout(PATIENCE):
            return await waiting.until(client, kind, name, namespace, holds=holds)
    except TimeoutError:
        status = dig(await client.find(kind, name, namespace), "status")
        raise TimeoutError(f"{kind.name} {name} never got there; its status is {status}") from None


async def ready(client, kind, name, namespace=""):
    return await until(client, kind, name, namespace, holds=lambda obj: is_true(obj, "Ready"))
