"""Every supported Kubernetes, and every etcd that is at hand."""

import json
import os

import pytest

import hostplane.testing
from hostplane.api import flags, versions
from hostplane.kube import kinds
from hostplane.kube.client import Client
from tools import known_flags


async def check_watches(kube):
    """On etcd 3.4, a watch that names no version fails once another kind has been written, unless WatchList is off."""
    await kube.create(kinds.CONFIG_MAP.new("first", "default"))
    await kube.create(kinds.SECRET.new("another-kind", "default"))
    async with kube.stream(kinds.CONFIG_MAP.path(namespace="default"), {"watch": "true"}, silence=60) as lines:
        assert json.loads(await anext(lines))["type"] == "ADDED"


@pytest.mark.parametrize("kube_version", versions.PATCHES, indirect=True)
async def test_each_version_runs_and_takes_the_flags_and_gates_that_we_list(kube_cluster, kube_version):
    async with Client(kube_cluster.config) as kube:
        assert (await kube.request("GET", "/version"))["gitVersion"] == f"v{versions.PATCHES[kube_version]}"
        await check_watches(kube)
        assert await known_flags.known(kube_cluster.version, kube) == flags.known(kube_version)


@pytest.mark.by_hand
async def test_an_etcd_that_the_user_supplies(monkeypatch):
    """ETCD_FOLDER holds an etcd of 3.5 or 3.6. The lab's tests run on 3.5."""
    monkeypatch.setenv("HOSTPLANE_PROGRAMS", folder := os.environ["ETCD_FOLDER"])
    async with hostplane.testing.cluster() as cluster, Client(cluster.config) as kube:
        assert json.loads((cluster.folder / "site.json").read_text())["etcd_path"].startswith(folder)
        await check_watches(kube)
        assert b'feature_enabled{name="WatchList",stage="BETA"} 1' in await kube.send("GET", "/metrics")
