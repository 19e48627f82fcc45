import pytest

from tests.arm import estate
from tests.arm.simulator import Simulator
from tests.azure.support import connect


@pytest.fixture
async def arm():
    async with Simulator() as simulator:
        estate.network(simulator)
        yield simulator


@pytest.fixture
async def client(arm):
    async with await connect(arm) as connected:
        yield connected
