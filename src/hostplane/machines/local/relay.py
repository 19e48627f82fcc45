"""Connections between the API server, which stays on the host's loopback, and the machines' network."""

import asyncio
import re
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress

from hostplane.machines.local.network import Network

_CONNECT = re.compile(rb"CONNECT ([-.\w]{1,253}):(\d{1,5}) HTTP/1\.[01]\r\n")
_CONNECT_SECONDS = 30
_CHUNK = 2**16


async def to_api_server(host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        await _join(reader, writer, *await asyncio.open_connection(host, port))


async def from_api_server(network: Network, reader: StreamReader, writer: StreamWriter) -> None:
    """HTTP CONNECT, as its egress selector speaks it. The reason for a refusal ends up in the user's error."""
    with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        request = _CONNECT.match(await reader.readuntil(b"\r\n\r\n"))
        if not request or int(request[2]) > 65535:
            writer.write(b"HTTP/1.1 400 Expected CONNECT host:port\r\n\r\n")
            return
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                connection = await network.connect(request[1].decode(), int(request[2]))
        except OSError as error:
            writer.write(f"HTTP/1.1 502 {error.strerror or 'Timed out'}\r\n\r\n".encode())
            return
        far = await asyncio.open_connection(sock=connection)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await _join(reader, writer, *far)


async def _join(reader: StreamReader, writer: StreamWriter, far_reader: StreamReader, far_writer: StreamWriter) -> None:
    with closing(far_writer):
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(source: StreamReader, sink: StreamWriter) -> None:
    """Closing the sink ends the other direction too. All that passes here is TLS or HTTP, which never half closes."""
    with closing(sink), suppress(OSError):
        while (chunk := await source.read(_CHUNK)) and not sink.is_closing():
            sink.write(chunk)
            await sink.drain()
