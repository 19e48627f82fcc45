"""Running cloud-provider-azure's own program, which asks public hosts if it can, where it can reach none."""

import asyncio
import socket
import sys

# The best settings that we found for it.
TUNED_FLAGS = ("--kube-api-qps=1000", "--kube-api-burst=2000", "--route-reconciliation-period=1s")
TUNED_CONFIG = {"routeUpdateIntervalInSeconds": 1, "routeUpdateWaitingInSeconds": 1}


def command(path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "upstream runs only inside `sealed`"
    return [path]


async def sealed(module, *arguments):
    """The output of a Python module, run in a new network namespace that has loopback alone. Needs root."""
    script = 'ip link set lo up && exec "$@"'
    words = ["unshare", "--net", "sh", "-c", script, "sealed", sys.executable, "-m", module, *map(str, arguments)]
    process = await asyncio.create_subprocess_exec(*words, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0, f"{module} failed"
    return output
