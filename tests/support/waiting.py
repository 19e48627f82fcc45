"""Waiting for conditions. Limits are generous, because other work may load the machine."""

import asyncio
import inspect
import time

from hostplane.errors import HostplaneError

PATIENCE = 120


async def eventually(check, timeout=PATIENCE):
    """Call `check`, which may be async, until it returns something true without failing. Returns that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            failure = None
        except (AssertionError, HostplaneError, OSError) as error:
            failure = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {timeout} s: {failure or check}") from failure
        await asyncio.sleep(0.1)
