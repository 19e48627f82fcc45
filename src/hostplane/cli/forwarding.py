"""A local port that leads to a pod's, through the API server's port-forward."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.config import Config
from hostplane.kube.credentials import Credentials
from hostplane.kube.objects import Key
from hostplane.operator.data.listening import listening

_PROTOCOL = "v4.channel.k8s.io"  # a message starts with its channel; each channel's first holds only the port
_DATA = b"\0"
_CHUNK = 2**16


@asynccontextmanager
async def forwarded(config: Config, pod: Key, port: int) -> AsyncIterator[int]:
    """A port on loopback. If the API server refuses, a failure in the block says so."""
    credentials = Credentials(config)
    refusals: list[str] = []

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            identity = await credentials.current()
            async with session.ws_connect(
                config.server + kinds.POD.path(pod.name, pod.namespace, "portforward"),
                params={"ports": port},
                protocols=[_PROTOCOL],
                headers={"Authorization": f"Bearer {identity.token}"} if identity.token else {},
                ssl=identity.context,
                server_hostname=config.server_name or None,
                proxy=config.proxy or None,
            ) as socket:
                await _relay(socket, reader, writer)
        except aiohttp.WSServerHandshakeError as error:
            refusals.append(f"the port-forward to {pod} was answered with HTTP {error.status}")
        except (aiohttp.ClientError, OSError, HostplaneError) as error:
            refusals.append(f"the port-forward to {pod} failed: {error}")

    async with aiohttp.ClientSession() as session, listening(serve) as local:
        try:
            yield local
        except HostplaneError as error:
            raise (HostplaneError(f"{error} ({refusals[-1]})") if refusals else error) from None


async def _relay(
    socket: aiohttp.ClientWebSocketResponse, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def send() -> None:
        with suppress(OSError):
            while chunk := await reader.read(_CHUNK):
                await socket.send_bytes(_DATA + chunk)
        await socket.close()

    sending, opened = asyncio.create_task(send()), set()
    try:
        async for message in socket:
            if message.type != aiohttp.WSMsgType.BINARY:
                continue
            channel, content = message.data[:1], message.data[1:]
            if channel not in opened:
                opened.add(channel)
            elif channel != _DATA:
                raise HostplaneError(content.decode(errors="replace"))
            else:
                writer.write(content)
                await writer.drain()
    finally:
        sending.cancel()
