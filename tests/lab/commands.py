"""Running programs and waiting for conditions."""

import asyncio
import inspect
import subprocess
import time

from hostplane.errors import HostplaneError

PATIENCE = 120
"""Seconds. Generous, because other work may load the machine."""


async def run(*command, stdin="", env=None):
    """The command's output. A failure raises, with its error output."""
    options = {"input": stdin, "env": env, "capture_output": True, "text": True, "timeout": PATIENCE}
    result = await asyncio.to_thread(subprocess.run, command, **options)
    if result.returncode:
        raise HostplaneError(f"{command[0]} exited with {result.returncode}: {result.stderr.strip()}")
    return result.stdout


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
