"""A TCP relay on loopback in front of a real server, which a test can stall or cut."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from yarl import URL


class Relay:
    def __init__(self, config):
        self.config, self._target = config, URL(config.server)
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.refusing = False
        self._writers = set()

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def serve(self, reader, writer):
        if self.refusing:
            writer.transport.abort()
            return
        answers, questions = await asyncio.open_connection(self._target.host, self._target.port)
        self._writers |= {writer, questions}
        await asyncio.gather(self._copy(reader, questions), self._copy(answers, writer))
        self._writers -= {writer, questions}

    async def _copy(self, source, sink):
        with suppress(OSError):
            while data := await source.read(2**16):
                await self.flowing.wait()
                sink.write(data)
            await self.flowing.wait()
        sink.close()


@asynccontextmanager
async def relayed(config):
    """A relay whose `config` reaches the same cluster through it."""
    relay = Relay(config)
    server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    relay.config = replace(config, server=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    try:
        yield relay
    finally:
        server.close()
        relay.flowing.set()
        relay.cut()
