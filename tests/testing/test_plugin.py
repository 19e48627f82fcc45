"""The fixtures, in pytest runs of their own."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.observing import processes_under
from tests.support.programs import run
from tests.support.waiting import eventually

BARE = '@pytest.mark.kube_cluster(without=["kube-controller-manager", "kube-scheduler"])'


@pytest.fixture
def start_pytest(tmp_path):
    """Its clusters are made under `tmp_path / "temporary"`."""
    (tmp_path / "temporary").mkdir()
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}

    def start(source, *arguments):
        (tmp_path / "test_it.py").write_text(f"import pathlib, time, pytest\n{source}")
        options = {"cwd": tmp_path, "env": env | {"TMPDIR": str(tmp_path / "temporary")}, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-m", "pytest", *arguments], text=True, **options)

    return start


def leftovers(tmp_path):
    return list(tmp_path.glob("temporary/hostplane-*")) + processes_under(tmp_path / "temporary")


def test_each_test_gets_a_fresh_preloaded_cluster_of_each_version_under_xdist(start_pytest, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nkube_manifests = given.yaml\nkube_versions = 1.33 1.34")
    given = "{apiVersion: v1, kind: ConfigMap, metadata: {name: given}}\r\n---\r\n"
    (tmp_path / "given.yaml").write_text(given, encoding="utf-8-sig")
    source = f"""
@pytest.mark.parametrize("fails", [False, True])
{BARE}
def test_fresh(kube_cluster, kube_version, fails):
    assert f"v{{kube_version}}." in kube_cluster.kubectl("get", "--raw", "/version")
    kube_cluster.kubectl("delete", "configmap", "given")
    assert not fails, "on purpose"
"""
    output, _ = start_pytest(source, "--numprocesses=2").communicate()
    assert "2 failed, 2 passed" in output, output
    assert (output.count("E       AssertionError: on purpose"), output.count("kube_cluster: kube-apiserver")) == (2, 2)
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
async def test_nothing_is_left_of_a_run_that_is_cut_short(start_pytest, tmp_path, number):
    source = f"""
@pytest.mark.parametrize("_", range(2))
{BARE}
def test_waits(kube_cluster, _):
    time.sleep(600)
"""
    with start_pytest(source) as process:
        # The second cluster is being prepared while the first test runs.
        await eventually(lambda: len(list(tmp_path.glob("temporary/hostplane-*/clusters/*/kube-apiserver/log"))) == 2)
        process.send_signal(number)
    await eventually(lambda: not leftovers(tmp_path))


async def test_a_run_that_wants_no_cluster_imports_next_to_nothing():
    code = "import sys, pytest; a = set(sys.modules); import hostplane.testing.plugin; print(*{*sys.modules} - a)"
    imported = (await run(sys.executable, "-c", code)).split()
    assert sorted(imported) == ["hostplane", "hostplane.errors", "hostplane.testing", "hostplane.testing.plugin"]
