"""The embedded management cluster, from nothing and across stops."""

import asyncio
import json
import subprocess

from hostplane.kube import kinds
from tests.support.command import Hostplane
from tests.support.observing import processes_under
from tests.support.waiting import eventually


def ports_of(home):
    return {
        port for path in home.glob("clusters/*/site.json") for port in json.loads(path.read_text())["ports"].values()
    }


async def test_down_up_and_a_power_cut_keep_data_and_addresses(own_home, hostplane, tmp_path):
    ambient = tmp_path / "ambient"
    ambient.write_text(await hostplane("kubeconfig", "--management"))
    own_home.env |= {"KUBECONFIG": str(ambient), "ETCD_NAME": "not-ours"}
    assert await own_home("list") == ""
    assert not own_home.home.exists()
    # The first is killed while the management cluster starts, and two more race to finish that.
    with subprocess.Popen(own_home.argv("up"), env=own_home.env, stderr=subprocess.DEVNULL) as first:
        await eventually(lambda: processes_under(own_home.home / "clusters"))
        first.kill()
    await asyncio.gather(own_home("create", "demo"), own_home("up"))
    assert "demo" not in await hostplane("list")
    assert not ports_of(own_home.home) & ports_of(hostplane.home)

    async with own_home.client("demo") as kube:
        await kube.create(kinds.SECRET.new("kept", "default", stringData={"key": "value"}))
        await own_home("down")
        assert processes_under(own_home.home) == []
        listing = await own_home.attempt("list")
        assert (listing.status, "hostplane up" in listing.err) == (1, True)
        await own_home("up")
        assert await kube.get(kinds.SECRET, "kept", "default")

        running = processes_under(own_home.home)
        for process in running:
            process.suspend()
        for process in running:
            process.kill()
        await eventually(lambda: not processes_under(own_home.home))
        await own_home("up")
        assert await kube.get(kinds.SECRET, "kept", "default")


async def test_a_saved_choice_redirects_commands_until_it_is_taken_back(hostplane, bare_cluster, tmp_path):
    command = Hostplane(tmp_path / "home")
    assert bare_cluster.config.server in await command("use", "--kubeconfig", bare_cluster.kubeconfig)
    assert (await command.config()).server == bare_cluster.config.server
    await command("use", "--embedded")
    assert "embedded" in await command("use")
    missing = await command.attempt("list", "--context", "absent")
    assert (missing.status, "no context 'absent'" in missing.err) == (2, True)
