"""What the day-two commands share: they only edit the resource, and wait."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hostplane.api import reasons
from hostplane.api.cluster import HCP
from hostplane.cli import waiting
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, dig


@asynccontextmanager
async def opened(target: Target, name: str) -> AsyncIterator[tuple[Client, Object]]:
    if not target.is_empty:
        await target.start()
    async with target.connect() as client:
        resource = await target.cluster(client, name)
        if dig(resource, "spec", "paused"):
            raise HostplaneError(f"{name} is paused: set spec.paused to false first")
        yield client, resource


async def edit(target: Target, client: Client, resource: Object, spec: Object, timeout: float | None) -> Object:
    edited = await client.patch(HCP, Key.of(resource), {"spec": spec})
    if "asleep" in spec:
        wanted = reasons.ASLEEP if spec["asleep"] else "Ready"
        done = await waiting.until(target, client, edited, timeout, lambda live: _has_reached(live, spec, wanted))
    else:
        done = await waiting.until_ready(target, client, edited, timeout)
    target.progress.clear()
    return done


def _has_reached(live: Object, spec: Object, reason: str) -> bool:
    if spec["asleep"] and not dig(live, "spec", "asleep"):
        raise HostplaneError(f"{Key.of(live).name} was woken again at once; spec.wakeOnRequest: false prevents that")
    return condition(live, "Ready").get("reason") == reason
