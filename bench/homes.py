import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.command import Hostplane


@asynccontextmanager
async def new_home():
    """The command, with a home in which nothing has run yet."""
    with tempfile.TemporaryDirectory() as folder:
        hostplane = Hostplane(Path(folder))
        try:
            yield hostplane
        finally:
            await hostplane("down")
