import pytest

from tests.extensions.support import Extension


@pytest.fixture(scope="session")
async def garden(hostplane):
    """A client of the shared management cluster."""
    async with hostplane.client() as client:
        yield client


@pytest.fixture
async def extension(garden):
    made = Extension(garden)
    yield made
    await made.unregister()


@pytest.fixture
async def other(garden):
    made = Extension(garden)
    yield made
    await made.unregister()
