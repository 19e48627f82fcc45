import pytest

from tests.arm.simulator import Simulator
from tests.machines.azure.support import opened
from tests.platforms.support import network


@pytest.fixture
def arm():
    with Simulator(operation_time=None).in_thread() as simulator:
        network(simulator)
        yield simulator


@pytest.fixture
async def provider(arm, tmp_path):
    async with opened(arm, tmp_path) as started:
        yield started
