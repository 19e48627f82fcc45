"""A node ends cleanly however it is stopped, and says why it cannot start."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from hostplane.errors import HostplaneError, InputError
from hostplane.machines.node import Node, cgroups, enclosure, missing_requirements, settings
from tests.lab import images, layout
from tests.support.programs import run
from tests.support.waiting import eventually


async def host_state():
    return {
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "links": {link["ifname"] for link in json.loads(await run("ip", "-json", "link"))},
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in settings.HOST_WIDE_SYSCTLS},
        "firewall": await run("nft", "list", "ruleset"),
    }


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
async def test_teardown_from_the_folder_alone_leaves_nothing(spare_node, ending):
    before = await host_state()
    node = await spare_node(add_ons=False)
    await node.run("ctr", "--namespace=k8s.io", "run", "--detach", "--null-io", images.PAUSE, "container")
    runner = psutil.Process(enclosure.runner(node.folder.path))
    processes = runner.children(recursive=True)
    groups = cgroups.plan(f"hostplane-{enclosure.identity(node.folder.path)}")
    assert {"containerd", "pause"} <= {process.name() for process in processes}
    assert all(group.path.exists() for group in groups)

    if ending:
        runner.send_signal(ending)
        await eventually(lambda: not node.is_up)
    await Node(node.folder.path).destroy()

    await eventually(lambda: not any(process.is_running() for process in processes))
    assert not any(group.path.exists() for group in groups)
    assert not node.folder.path.exists()
    assert await host_state() == before


async def test_a_supervisor_restarts_a_killed_node_with_its_data_and_routes(spare_node):
    node = await spare_node(add_ons=False)
    await node.run("sh", "-c", "echo kept >/var/lib/note")
    await node.set_routes({"10.9.0.0/24": "172.30.0.250", "10.9.1.0/24": "172.30.0.250"})
    await node.set_routes({"10.9.0.0/24": "172.30.0.251"})
    routes = await node.run("ip", "route")
    assert "10.9.0.0/24 via 172.30.0.251" in routes
    assert "10.9.1.0" not in routes
    assert "already running" in subprocess.run(node.command, capture_output=True, text=True).stderr
    os.kill(enclosure.runner(node.folder.path), signal.SIGKILL)
    await eventually(lambda: not node.is_up)

    with subprocess.Popen(node.command) as supervised:
        try:
            assert await eventually(lambda: node.run("cat", "/var/lib/note")) == "kept\n"
            assert await node.run("ip", "route") == routes
        finally:
            supervised.terminate()
    assert supervised.returncode == 0


@pytest.mark.parametrize(
    ("spec", "error", "cause"),
    [
        ({"bridge": "absent0"}, HostplaneError, "absent0"),
        ({"kubelet": "/absent/kubelet"}, HostplaneError, "needs /absent/kubelet"),
        ({"image_archives": (__file__,)}, HostplaneError, "cannot import"),
        ({"bridge": f"{layout.BRIDGE}\nlink"}, InputError, "not the name of a bridge"),
        ({"gateway": "172.31.0.1"}, InputError, "outside 172.30.0.0/24"),
    ],
)
async def test_a_node_that_cannot_start_names_the_cause(spare_node, spec, error, cause):
    with pytest.raises(error, match=cause):
        await spare_node(add_ons=False, **spec)


def test_missing_root_and_programs_are_named(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr("shutil.which", lambda name, path=None: None if name == "runc" else name)
    assert missing_requirements() == ["root", "runc (package runc)"]


async def test_destroy_spares_a_folder_that_holds_no_node(tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(HostplaneError, match="there is no node"):
        await Node(tmp_path).destroy()
    assert (tmp_path / "precious").exists()


def test_cgroups_are_found_in_shared_and_partly_mounted_hierarchies():
    mountinfo = (
        "1 0 0:1 /box /sys/fs/cgroup/cpu,cpuacct rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n"
        "2 0 0:2 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    )
    assert cgroups.plan_v1("n", "2:rdma:/\n1:cpu,cpuacct:/box/job\n0::/\n", mountinfo) == [
        cgroups.Group("cpu,cpuacct", Path("/sys/fs/cgroup/cpu,cpuacct/job/n"))
    ]
