"""The proxy through which the operator calls object storage.

A spec's author chooses the server, and obstore resolves names, follows redirects and buffers answers by itself. Here
each connection is made to an address that was checked, and no server can send more than it was asked for.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from yarl import URL

_CHUNK = 2**16


class Gate:
    def __init__(self, may_call: Callable[[str], bool]) -> None:
        self._may_call = may_call
        self.allowance = 0
        """The bytes that servers may still send."""
        self.refusal = ""
        """Why the last connection was cut, which obstore cannot tell."""

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            head = await reader.readuntil(b"\r\n\r\n")
            method, target, _ = head.decode("latin-1").split(" ", 2)
            answers, requests = await self._open(URL(f"https://{target}" if method == "CONNECT" else target))
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:  # later requests on this connection go to the same server, whichever they name
                requests.write(head)
            sending = asyncio.create_task(self._copy(reader, requests, counted=False))
            try:
                await self._copy(answers, writer, counted=True)
            finally:
                sending.cancel()
                requests.close()

    async def _open(self, server: URL) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(server.raw_host, server.port, type=socket.SOCK_STREAM)
        except OSError as error:
            self.refusal = f"cannot resolve {server.host}: {error}"
            raise
        refusal = f"{server.host} is not a public address; the operator's --reachable-cidr can allow it"
        for address in filter(self._may_call, (str(each[4][0]) for each in found)):
            try:
                return await asyncio.open_connection(address, server.port)
            except OSError as error:
                refusal = f"cannot reach {server.host}: {error}"
        self.refusal = refusal
        raise ConnectionRefusedError

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, counted: bool) -> None:
        with suppress(OSError, RuntimeError):  # uvloop's word for a closed connection
            while chunk := await reader.read(_CHUNK):
                self.allowance -= len(chunk) * counted
                if self.allowance < 0:
                    self.refusal = "the server sent more than it was asked for"
                    break
                writer.write(chunk)
                await writer.drain()
        writer.close()
