"""`python -m tests.lab.sandbox COMMAND...` runs a command with a bridge for nodes and no way out.

It has its own network, mounts, PIDs and cgroups, so any number can run at once and no process outlives one.
After SIGKILL its folder and its empty cgroups stay until the next sandbox starts.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from hostplane import files
from hostplane.errors import HostplaneError
from hostplane.machines.node import enclosure, kernel, missing_requirements, network
from tests.lab import layout

SANDBOXES = Path("/var/tmp/hostplane-lab")


def main(command):
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), str(layout.TOOLS / "bin"), os.environ["PATH"]]
    )
    missing = missing_requirements() + ([] if layout.ETCD.exists() else ["etcd 3.5"])
    if missing:
        raise HostplaneError(f"the lab needs {', '.join(missing)}: as root, run tools/install-lab.sh")
    # In another process, because this one must stay without threads.
    if subprocess.run([sys.executable, "-m", "tests.lab.images"]).returncode:
        raise HostplaneError("cannot fill the lab's caches")
    folder = asyncio.run(_claim_folder())
    try:
        return enclosure.run(folder, partial(_init, folder, command))
    finally:
        _remove(folder)


async def _claim_folder():
    async with files.locked(files.private_folder(SANDBOXES) / "lock"):
        for other in SANDBOXES.iterdir():
            if other.is_dir() and _claim(other):
                _remove(other)
        folder = Path(tempfile.mkdtemp(dir=SANDBOXES, prefix=""))
        _claim(folder)
        return folder


def _claim(folder):
    try:
        return kernel.hold_lock(folder / "owner.lock")
    except FileNotFoundError:  # its owner has just removed it
        return False


def _remove(folder):
    # On cgroup v2 the nodes' groups are beside the sandbox's, not below it.
    for enclosed in [*folder.glob("nodes/*"), folder]:
        enclosure.release(enclosed)
    shutil.rmtree(folder, ignore_errors=True)


def _init(folder, command, _groups):
    kernel.unshare(kernel.NEW_NET | kernel.NEW_IPC | kernel.NEW_UTS)
    kernel.mount("tmpfs", "/run", "tmpfs", options="mode=755")
    # A copy, so that a test may add names.
    kernel.mount(shutil.copy("/etc/hosts", folder), "/etc/hosts", flags=kernel.BIND)
    network.ip(
        [
            "link set lo up",
            f"link add {layout.BRIDGE} address 02:68:00:00:00:01 up type bridge",
            f"address add {layout.HOST_IP}/24 dev {layout.BRIDGE}",
        ]
    )
    Path("/proc/sys/net/ipv4/ip_forward").write_text("0")
    Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("0")
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {layout.FOLDER_VARIABLE: str(folder), "HOSTPLANE_PROGRAMS": _programs_with_etcd()}
    child = os.posix_spawnp(command[0], command, environment, setsigmask=(), setsigdef=[signal.SIGPIPE])
    return enclosure.wait_for(child)


def _programs_with_etcd():
    return os.pathsep.join(filter(None, [os.environ.get("HOSTPLANE_PROGRAMS"), str(layout.ETCD)]))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        sys.exit(main(sys.argv[1:]))
    except HostplaneError as error:
        sys.exit(str(error))
