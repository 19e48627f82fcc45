"""Waiting for the operator, while showing what it says."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing

from hostplane.api import reasons
from hostplane.cli.target import Target
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import waiting
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition, dig, is_deleting, is_true

_UNSEEN = "waiting for the operator"


async def until_ready(
    target: Target, client: Client, resource: Object, timeout: float | None, *, beside: Sequence[Object] = ()
) -> Object:
    """For the generation in `resource`, or a later one. A timeout of None does not wait."""
    return await until(
        target, client, resource, timeout, lambda live: is_true(live, "Ready") or _is_at_rest(live), beside=beside
    )


async def until(
    target: Target,
    client: Client,
    resource: Object,
    timeout: float | None,
    done: Callable[[Object], bool],
    *,
    beside: Sequence[Object] = (),
) -> Object:
    """Until the status is current and `done`. It fails as soon as the operator says that only the user can help.

    The status must also have taken in those of the objects `beside` it that the spec names.
    """
    name = resource["metadata"]["name"]

    def finished(live: Object | None) -> bool:
        if live is None or is_deleting(live):
            raise HostplaneError(f"{name} was deleted meanwhile")
        if dig(live, "status", "observedGeneration", default=0) < resource["metadata"]["generation"]:
            return False
        if not all(_has_seen(live, each) for each in beside):
            return False
        ready = condition(live, "Ready")
        if ready.get("reason") in reasons.NEEDS_USER and not done(live):
            error = InputError if ready["reason"] == reasons.INVALID_SPEC else HostplaneError
            raise error(f"{name}: {ready['message']}")
        return done(live)

    return await _follow(target, client, resource, timeout, finished) or resource


async def until_gone(target: Target, client: Client, resource: Object, timeout: float | None) -> None:
    uid = resource["metadata"]["uid"]
    await _follow(target, client, resource, timeout, lambda live: dig(live, "metadata", "uid") != uid)


async def _follow(
    target: Target, client: Client, resource: Object, timeout: float | None, finished: Callable[[Object | None], bool]
) -> Object | None:
    if timeout is None:
        return None
    key, kind, message = Key.of(resource), await client.kind_of(resource), _UNSEEN
    try:
        async with asyncio.timeout(timeout), aclosing(waiting.states(client, kind, key.name, key.namespace)) as states:
            while not finished(live := await anext(states)):
                if latest := _current_message(live or {}):
                    target.progress.say(message := latest, key.name)
            return live
    except TimeoutError:
        raise HostplaneError(f"{key.name}: gave up after {timeout:g}s, but the work goes on: {message}") from None


def _has_seen(live: Object, obj: Object) -> bool:
    seen = dig(live, "status", "observedInputs", f"{obj['kind']}/{Key.of(obj).name}")
    is_named = seen is not None and Key.of(obj).namespace == Key.of(live).namespace
    return not is_named or int(seen) >= int(obj["metadata"]["resourceVersion"])


def _current_message(live: Object) -> str:
    current = dig(live, "status", "observedGeneration") == dig(live, "metadata", "generation")
    return str(condition(live, "Ready").get("message", "")) if current else ""


def _is_at_rest(live: Object) -> bool:
    return condition(live, "Ready").get("reason") in reasons.AT_REST
