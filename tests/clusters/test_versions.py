"""Every supported Kubernetes, and every etcd that is at hand."""

import json
import os

import pytest

from hostplane.api import flags, versions
from hostplane.api.cluster import Spec
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.testing.throwaway import throwaway
from tools import known_flags


async def check_watches(kube):
    """On etcd 3.4, a watch that names no version fails once another kind has been written, unless WatchList is off."""
    await kube.create(kinds.CONFIG_MAP.new("first", "default"))
    await kube.create(kinds.SECRET.new("another-kind", "default"))
    async with kube.stream(kinds.CONFIG_MAP.path(namespace="default"), {"watch": "true"}, silence=60) as lines:
        assert json.loads(await anext(lines))["type"] == "ADDED"


@pytest.mark.parametrize("minor", versions.PATCHES)
async def test_each_version_runs_and_takes_the_flags_and_gates_that_we_list(minor):
    async with throwaway(Spec(version=minor)) as cluster, Client(cluster.config) as kube:
        assert (await kube.request("GET", "/version"))["gitVersion"] == f"v{versions.PATCHES[minor]}"
        await check_watches(kube)
        listed, real = flags.known(minor), await known_flags.known(cluster.version, kube)
    assert real == listed


@pytest.mark.by_hand
async def test_an_etcd_that_the_user_supplies(monkeypatch):
    """ETCD_FOLDER holds an etcd of 3.5 or 3.6."""
    monkeypatch.setenv("HOSTPLANE_PROGRAMS", os.environ["ETCD_FOLDER"])
    async with throwaway() as cluster, Client(cluster.config) as kube:
        assert json.loads((cluster.folder / "site.json").read_text())["etcd_path"].startswith(os.environ["ETCD_FOLDER"])
        await check_watches(kube)
        assert (
            'kubernetes_feature_enabled{name="WatchList",stage="BETA"} 1'
            in (await kube.send("GET", "/metrics")).decode()
        )
