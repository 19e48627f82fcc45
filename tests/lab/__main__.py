"""Start the management cluster, and run a command with KUBECONFIG naming it."""

import asyncio
import os
import sys

from tests.lab import images, management


async def main():
    async with management.start() as lab:
        path = f"{images.program('kubectl').parent}:{os.environ['PATH']}"
        environment = os.environ | {"KUBECONFIG": str(lab.kubeconfig), "PATH": path}
        process = await asyncio.create_subprocess_exec(*sys.argv[1:] or ["bash"], env=environment)
        return await process.wait()


sys.exit(asyncio.run(main()))
