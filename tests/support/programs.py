"""Running other programs."""

import asyncio
import subprocess

from hostplane.errors import HostplaneError
from tests.support.waiting import PATIENCE


async def run(*command, stdin="", env=None):
    """The command's output. A failure raises, with its error output."""
    options = {"input": stdin, "env": env, "capture_output": True, "text": True, "timeout": PATIENCE}
    result = await asyncio.to_thread(subprocess.run, command, **options)
    if result.returncode:
        raise HostplaneError(f"{command[0]} exited with {result.returncode}: {result.stderr.strip()}")
    return result.stdout
