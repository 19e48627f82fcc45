"""When a machine and the program that ran it are both killed, `down` and `delete` still clear up."""

import os
import signal

import pytest

from hostplane.components.local_settings import NAME
from hostplane.machines.local import leftovers
from hostplane.machines.node import Node, NodeSpec, cgroups, enclosure
from tests.lab import images, layout
from tests.support.command import Hostplane
from tests.support.waiting import eventually


@pytest.mark.parametrize("ending", ["down", "deletion"])
async def test_a_killed_machines_cgroups_are_removed(ending):
    hostplane = Hostplane(layout.folder() / f"killed-before-{ending}")
    cluster, kubelet = hostplane.home / "clusters/killed", str(images.program("kubelet"))
    spec = NodeSpec(name="a", bridge=layout.BRIDGE, address="172.30.0.240/24", gateway=layout.HOST_IP, kubelet=kubelet)
    node = Node.create(cluster / NAME / "data/machines/a", spec)
    groups = [group.path for group in cgroups.plan(f"hostplane-{enclosure.identity(node.folder.path)}")]
    try:
        await node.start()
        os.kill(enclosure.runner(node.folder.path), signal.SIGKILL)
        await eventually(lambda: not node.is_up)
        assert all(path.exists() for path in groups)

        await (hostplane("down") if ending == "down" else leftovers.release(cluster))
        assert not any(path.exists() for path in groups)
    finally:
        await node.destroy()
