import asyncio
import os
import subprocess
import sys

import pytest

from hostplane.api.cluster import Spec
from hostplane.errors import HostplaneError
from hostplane.programs import catalog
from hostplane.runtimes.processes.folder import ClusterFolder
from tests.support.programs import run

FETCH = """import asyncio, os, sys
from hostplane.programs import catalog
def progress(name, done, total):
    if sys.argv[1] == "die" and done:
        os.kill(os.getpid(), 9)
print(asyncio.run(catalog.ensure(["coredns"], progress=progress))["coredns"].path)
"""


async def test_a_fetch_survives_being_killed_and_being_run_twice_at_once(tmp_path):
    env = os.environ | {"HOSTPLANE_CACHE": str(tmp_path)}
    killed = await asyncio.to_thread(subprocess.run, [sys.executable, "-c", FETCH, "die"], env=env)
    assert (killed.returncode, list(tmp_path.glob("programs/coredns*"))) == (-9, [])
    paths = await asyncio.gather(*(run(sys.executable, "-c", FETCH, "live", env=env) for _ in range(2)))
    assert "CoreDNS-1.8.4" in await run(paths[0].strip(), "-version")
    assert (paths[0], list(tmp_path.glob("programs/*.partial"))) == (paths[1], [])


async def test_a_version_that_cannot_be_had_says_how_to_supply_it():
    with pytest.raises(HostplaneError, match=r"no kubernetes-server 1\.34\.999 .*it has .*HOSTPLANE_PROGRAMS"):
        await catalog.ensure(["kube-apiserver"], "1.34.999")


async def test_the_users_folder_wins_where_its_version_fits(tmp_path, monkeypatch):
    cached = await catalog.ensure(["etcd", "kube-apiserver"], "1.34.3")
    for name, found in cached.items():
        (tmp_path / name).symlink_to(found.path)
    monkeypatch.setenv("HOSTPLANE_PROGRAMS", f"{tmp_path}/absent:{tmp_path}")
    monkeypatch.setenv("HOSTPLANE_CACHE", str(tmp_path / "empty"))
    assert catalog.find("etcd") == catalog.Found(tmp_path / "etcd", "3.4.16")
    assert catalog.find("kube-apiserver", "1.34.3") == catalog.Found(tmp_path / "kube-apiserver", "1.34.3")
    assert catalog.find("kube-apiserver", "1.33.4") is None


def test_a_cluster_never_moves_to_an_etcd_that_cannot_open_its_data(tmp_path):
    def version_with(offered):
        (path := tmp_path / offered).touch()
        return ClusterFolder(tmp_path / "cluster").site(Spec(), catalog.Found(path, offered)).etcd_version

    assert [version_with(each) for each in ("3.5.16", "3.4.16", "3.5.21", "3.6.4")] == [
        "3.5.16",
        "3.5.16",
        "3.5.21",
        "3.5.21",
    ]
    (tmp_path / "3.5.21").unlink()
    with pytest.raises(HostplaneError, match="cannot open the data"):
        version_with("3.4.16")
    assert version_with("3.6.4") == "3.6.4"
