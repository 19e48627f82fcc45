"""The lab as fixtures. Every test in this folder is marked `lab`."""

import secrets
import subprocess

import pytest

from hostplane.kube import kinds
from tests.lab import images, layout, management, nodes
from tests.support.command import Hostplane


@pytest.fixture(scope="session")
async def lab():
    """The management cluster, shared by all tests: a `management.Lab`."""
    async with management.start() as started:
        yield started


@pytest.fixture(scope="session")
async def operator_image(lab):
    """The name of hostplane's own image, built from the working tree and imported."""
    return await images.import_operator(lab.node)


@pytest.fixture(scope="session")
async def pods(lab, operator_image, tmp_path_factory):
    """The command, pointed at the management cluster, in which `hostplane install` has been run."""
    command = Hostplane(tmp_path_factory.mktemp("home"), lab.kubeconfig)
    await command("install", *management.INSTALL_OPTIONS)
    return command


@pytest.fixture
async def namespace(lab):
    """A new namespace in the management cluster, ready for pods."""
    name = f"test-{secrets.token_hex(4)}"
    await lab.kube.create(kinds.NAMESPACE.new(name))
    await lab.until(kinds.SERVICE_ACCOUNT, "default", name)
    await lab.until(kinds.CONFIG_MAP, "kube-root-ca.crt", name)
    yield name
    await lab.kube.delete(kinds.NAMESPACE, name)


@pytest.fixture
async def spare_node():
    """`await spare_node()` starts a node that belongs to no cluster. It needs no management cluster."""
    async with nodes.spare_nodes() as start:
        yield start


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.lab)


def pytest_runtest_setup():
    layout.folder()  # outside the sandbox, no test here may start


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """The sandbox takes its logs with it, so a failure shows what they say."""
    report = yield
    if report.failed and layout.in_sandbox():
        report.sections += _diagnosis()
    return report


def _diagnosis():
    kubeconfig = layout.folder() / "management/admin.conf"
    queries = {"pods": ["pods", "--output=wide"], "warnings": ["events", "--field-selector=type=Warning"]}
    for title, query in queries.items() if kubeconfig.exists() else ():
        kubectl = [images.program("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent}/kubectl"]
        result = subprocess.run([*kubectl, "--request-timeout=5s", "get", "-A", *query], capture_output=True, text=True)
        yield f"management cluster: {title}", _tail(result.stdout + result.stderr, 30)
    for log in sorted(layout.folder().glob("nodes/*/log/pods/hostplane-system_*/operator/*.log")):
        yield f"operator {log.parents[1].name.split('_')[1]}", _tail(log.read_text(errors="replace"), 20)
    for log in sorted(layout.folder().glob("nodes/*/log/kubelet.log")):
        yield f"kubelet at {log.parents[1].name}", _tail(log.read_text(errors="replace"), 8)


def _tail(text, count):
    return "\n".join(line[:400] for line in text.splitlines()[-count:])
