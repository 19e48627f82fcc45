import pytest

from hostplane.kube.client import Client
from tests.cloud.cluster import dual_stack_cluster
from tests.cloud.stage import limited_identity, staged


@pytest.fixture(scope="session")
async def cloud_cluster():
    """An administrator's client, and the program's own identity."""
    async with dual_stack_cluster() as cluster, Client(cluster.config) as kube:
        yield kube, await limited_identity(kube)


@pytest.fixture
async def stage(cloud_cluster):
    async with staged(*cloud_cluster) as stage:
        yield stage
