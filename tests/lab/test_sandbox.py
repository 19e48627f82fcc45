"""The sandbox is sealed, and nothing outlives it."""

import errno
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from hostplane.machines.node import cgroups, enclosure
from tests.lab import layout
from tests.support.waiting import eventually

SANDBOX = [sys.executable, "-m", "tests.lab.sandbox"]


def test_there_is_no_route_out():
    # Connecting a datagram socket only looks up the route. The address is reserved for documentation.
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        assert probe.connect_ex(("192.0.2.1", 9)) == errno.ENETUNREACH


async def test_sigkill_ends_every_process_and_the_next_sandbox_removes_the_rest():
    script = f"setsid sleep 600 & echo ${layout.FOLDER_VARIABLE}; wait"
    with subprocess.Popen([*SANDBOX, "sh", "-c", script], stdout=subprocess.PIPE, text=True) as sandbox:
        folder = Path(sandbox.stdout.readline().strip())
        processes = psutil.Process(sandbox.pid).children(recursive=True)
        groups = [group.path for group in cgroups.plan(f"hostplane-{enclosure.identity(folder)}")]
        were_there = [path.exists() for path in (folder, *groups)]
        sandbox.kill()
    assert len(processes) == 3
    assert all(were_there)
    await eventually(lambda: not any(process.is_running() for process in processes))

    assert subprocess.run([*SANDBOX, "sh", "-c", "exit 7"]).returncode == 7
    assert not any(path.exists() for path in (folder, *groups))
