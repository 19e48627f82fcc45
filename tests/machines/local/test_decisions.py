"""What local workers decide without root."""

import gzip
import io
import json
import lzma
import os
import tarfile
from unittest import mock

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from hostplane.api import reasons
from hostplane.api.cluster import Spec
from hostplane.api.machines import MachineSpec, ProviderConfig, ProviderSpec
from hostplane.api.networking import Networking
from hostplane.api.platforms import Local, Platform
from hostplane.cli import root
from hostplane.components import local_network
from hostplane.components.local_settings import GATEWAY
from hostplane.components.record import Record
from hostplane.errors import HostplaneError, InputError
from hostplane.machines.local import addresses, archives
from hostplane.machines.local.protocol import NetworkClient
from hostplane.machines.local.provider import LocalProvider
from hostplane.machines.provider import Machine
from hostplane.runtimes.processes import limits
from hostplane.runtimes.runtime import BlockedError

LOCAL = Platform(local=Local())


def tar(**documents):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in {**documents, "layer": "x" * 20000}.items():
            entry, data = tarfile.TarInfo(f"{name}.json"), json.dumps(content).encode()
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def layout(name):
    return tar(index={"manifests": [{"annotations": {"org.opencontainers.image.ref.name": name}}]})


SAVED = tar(manifest=[{"RepoTags": ["app:1", "app:2"]}, {"RepoTags": None}])


@given(st.sets(st.sampled_from(addresses.MACHINES), max_size=len(addresses.MACHINES) - 1))
def test_an_address_is_never_given_twice(taken):
    assert addresses.allocate(taken) not in {*taken, GATEWAY, addresses.IMAGE_STORE}


def test_a_full_network_says_so():
    with pytest.raises(HostplaneError, match="at most 252"):
        addresses.allocate(set(addresses.MACHINES))


def test_only_ranges_of_our_own_machines_are_routed():
    ranges = {"ours": "10.244.0.0/24", "foreign": "10.244.1.0/24", "new": None}
    nodes = [{"metadata": {"name": name}, "spec": {"podCIDR": each}} for name, each in ranges.items()]
    assert addresses.pod_routes(nodes, {"ours": "a", "new": "b", "booting": "c"}) == {"10.244.0.0/24": "a"}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
@pytest.mark.parametrize(
    ("plain", "names"), [(SAVED, ["app:1", "app:2"]), (layout("a/b:1"), ["a/b:1"])], ids=["saved", "oci"]
)
def test_archives_are_read_as_they_are_saved(tmp_path, pack, plain, names):
    assert archives.unpack(io.BytesIO(pack(plain)), tmp_path / "plain") == names
    assert (tmp_path / "plain").read_bytes() == plain


BAD_ARCHIVES = {
    "empty": (b"", "not a tar archive"),
    "text": (b"FROM scratch\n", "not a tar archive"),
    "cut": (SAVED[:9000], "cut short"),
    "cut gzip": (gzip.compress(SAVED)[:-20], "cut short"),
    "wrong checksum": (gzip.compress(SAVED)[:-8] + bytes(8), "not a tar archive"),
    "no image": (tar(), "no named image"),
    "bare tag": (layout("latest"), "no named image"),
    "damaged": (tar(manifest={}), "damaged"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_ARCHIVES.values(), ids=BAD_ARCHIVES)
def test_a_bad_archive_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        archives.unpack(io.BytesIO(content), tmp_path / "plain")


async def test_a_machine_needs_no_field_and_is_refused_those_that_would_be_ignored(tmp_path):
    provider = LocalProvider(NetworkClient(tmp_path))
    for config in (ProviderConfig("local"), ProviderConfig("local", operating_system="ubuntu")):
        assert await provider.admit(config, "1.34.3") == config
    with pytest.raises(InputError, match="no use for cloudProviderSpec, sshPublicKeys"):
        await provider.admit(ProviderConfig("local", {"vmSize": "large"}, ssh_public_keys=("key",)), "1.34.3")


def machine(provider_id=""):
    return Machine("uid", "default", "one", MachineSpec(ProviderSpec(ProviderConfig("local")), provider_id=provider_id))


async def test_a_machine_that_has_never_booted_is_not_found():
    provider = LocalProvider(mock.Mock(addresses=mock.AsyncMock(return_value={"uid": "10.250.252.2"})))
    assert await provider.find(machine()) is None
    assert (await provider.find(machine("local://uid"))).addresses[0].address == "10.250.252.2"


async def test_a_stopped_network_is_not_taken_for_lost_machines(tmp_path):
    with pytest.raises(HostplaneError, match="not running"):
        await NetworkClient(tmp_path).addresses()


@pytest.mark.parametrize(("pods", "cause"), [("10.250.0.0/16", "overlaps 10.250.252.0/23"), ("fd00::/56", "only IPv4")])
def test_ranges_that_local_workers_cannot_use_are_refused(pods, cause):
    spec = Spec(platform=LOCAL, networking=Networking(pod_cidrs=(pods,)))
    with pytest.raises(InputError, match=cause):
        local_network.COMPONENT.check(Record(infra_id="test", spec=spec, version="1.34.3"))


def test_the_status_names_what_the_host_lacks(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    limits.check(Spec())
    with pytest.raises(BlockedError, match="local workers need root") as refusal:
        limits.check(Spec(platform=LOCAL))
    assert refusal.value.reason == reasons.PROGRAMS_MISSING


def test_create_makes_nothing_without_root(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    result = CliRunner(env={"HOSTPLANE_HOME": str(tmp_path / "home")}).invoke(root, ["create", "demo", "--workers=1"])
    assert (result.exit_code, "local workers need root" in result.stderr) == (1, True)
    assert not (tmp_path / "home").exists()
