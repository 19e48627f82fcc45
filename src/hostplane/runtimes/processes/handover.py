"""Passing a sleeping cluster's port from its door back to its API server, with no moment in which it is closed."""

import asyncio
from pathlib import Path

from hostplane.runtimes.doors import Door

_LISTENING = "0A"


async def step_aside(door: Door) -> None:
    """Stop listening once the API server does. It binds its port a second before it first calls itself there."""
    while door.is_listening and _listeners(door.port) < 2:
        await asyncio.sleep(0.02)
    door.stop_listening()


def _listeners(port: int) -> int:
    count = 0
    with Path("/proc/net/tcp").open() as table:
        next(table)
        for line in table:
            _, local, _, state, _ = line.split(maxsplit=4)
            if state != _LISTENING:  # the kernel lists those first, and is slow over the rest
                break
            count += local.endswith(f":{port:04X}")
    return count
