"""A client that writes all the while, to show what a cluster loses or refuses meanwhile."""

import asyncio
import itertools
import secrets
from contextlib import asynccontextmanager

import aiohttp

from hostplane.kube import kinds
from hostplane.kube.client import Client, KubeError
from hostplane.kube.tasks import alongside
from tests.support.waiting import eventually


class Writer:
    """Each request has a connection of its own. One that is refused is tried once more."""

    def __init__(self, config):
        self.acknowledged, self.failures = set(), []
        self._config, self._prefix = config, secrets.token_hex(4)

    async def run(self):
        for index in itertools.count():
            name = f"{self._prefix}-{index}"
            try:
                await self._write(name)
                self.acknowledged.add(name)
            except KubeError as error:
                self.failures.append(str(error))
            await asyncio.sleep(0.05)

    async def _write(self, name):
        async with Client(self._config) as client:
            try:
                await client.create(kinds.CONFIG_MAP.new(name, "default"))
            except KubeError as error:
                if not isinstance(error.__cause__, aiohttp.ClientConnectorError):
                    raise
                await client.create(kinds.CONFIG_MAP.new(name, "default"))

    async def progress(self):
        before = len(self.acknowledged)
        await eventually(lambda: len(self.acknowledged) > before)

    async def lost(self):
        async with Client(self._config) as client:
            stored = await eventually(lambda: client.list_all(kinds.CONFIG_MAP, "default"))
        return self.acknowledged - {each["metadata"]["name"] for each in stored}


@asynccontextmanager
async def writing(config):
    """Writes are acknowledged both before the block and after it."""
    writer = Writer(config)
    async with alongside(writer.run()):
        await writer.progress()
        yield writer
        await writer.progress()
