"""What the tests and the benchmark of local workers share."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from hostplane.kube import kinds
from hostplane.machines.node import kernel
from tests.lab import images, layout

HOST_NAME = "host.test"
"""The sandbox's own address, as its resolver gives it."""

_RESOLVER = "127.0.0.53"


@contextmanager
def own_resolver():
    """Workers pass queries to the host's resolver. In the block that is one of ours, on loopback as systemd's is."""
    folder = layout.folder()
    (folder / "Corefile").write_text(f".:53 {{\nbind {_RESOLVER}\nhosts {{\n{layout.HOST_IP} {HOST_NAME}\n}}\n}}\n")
    (folder / "resolv.conf").write_text(f"nameserver {_RESOLVER}\n")
    target = Path("/etc/resolv.conf").resolve()
    if not target.exists():  # it leads into /run, which is the sandbox's own
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    kernel.mount(folder / "resolv.conf", target, flags=kernel.BIND)
    with subprocess.Popen([images.program("coredns"), "-quiet"], cwd=folder) as server:
        try:
            yield
        finally:
            server.kill()
            kernel.unmount_tree(str(target))


def pod_spec(script, container=None, **spec):
    own = {"name": "main", "image": images.BUSYBOX, "command": ["sh", "-c", script]} | (container or {})
    return {"containers": [own], "terminationGracePeriodSeconds": 1} | spec


def pod(name, script, container=None, **spec):
    return kinds.POD.new(name, "default", metadata={"labels": {"app": name}}, spec=pod_spec(script, container, **spec))
