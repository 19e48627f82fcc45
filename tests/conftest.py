import pytest
from hypothesis import HealthCheck, settings

from hostplane.kube.client import Client
from hostplane.testing import cluster
from tests.support.command import Hostplane

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
async def bare_cluster():
    """A real etcd and API server that tests share. No controller runs, so nothing is collected or scheduled."""
    async with cluster(without=["kube-controller-manager", "kube-scheduler"]) as running:
        yield running


@pytest.fixture(scope="session")
async def api(bare_cluster):
    async with Client(bare_cluster.config, agent="test") as client:
        yield client


@pytest.fixture(scope="session")
async def hostplane(tmp_path_factory):
    """The command, with an embedded management cluster that tests share. They delete the clusters that they make."""
    command = Hostplane(tmp_path_factory.mktemp("home"))
    await command("up")
    yield command
    await command("down")


@pytest.fixture
async def own_home(tmp_path):
    """The command, with a home in which nothing has run yet."""
    command = Hostplane(tmp_path / "home")
    yield command
    await command("down")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"a skipped test proves nothing: {report.longrepr}"
    return report
