"""Standing in for a sleeping API server: a call is held, untouched, until the real one can take it."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from hostplane.components.component import API_SERVER
from hostplane.components.site import Address

_TLS_HANDSHAKE = b"\x16\x03"
# The control plane's own clients ask for this server name, and must not keep it awake.
_OWN_NAMES = [len(name).to_bytes(3, "big") + name.encode() for name in (API_SERVER, "apiserver-loopback-client")]
_HELLO_SECONDS, _WAKE_SECONDS = 10, 300
_MAX_CALLERS = 256  # per cluster: they are strangers, and each takes a socket

_every_call: set[asyncio.Task[None]] = set()  # calls outlive their door, and the event loop does not keep them alive


class Door:
    def __init__(self, listener: socket.socket, knocked: Callable[[], None]) -> None:
        self.port: int = listener.getsockname()[1]
        self.knocked = False
        self._listener, self._announce = listener, knocked
        self._server: asyncio.Future[Address] = asyncio.get_running_loop().create_future()
        self._calls: set[asyncio.Task[None]] = set()
        listener.setblocking(False)
        asyncio.get_running_loop().add_reader(listener.fileno(), self._accept)

    @property
    def is_listening(self) -> bool:
        return self._listener.fileno() >= 0

    def stop_listening(self) -> None:
        if self.is_listening:
            asyncio.get_running_loop().remove_reader(self._listener.fileno())
            self._accept()  # closing would reset those that wait in the backlog
            self._listener.close()

    def release(self, server: Address | None, linger: float = 0) -> None:
        """Connect the callers that are held, and those of the next `linger` seconds, to `server`; or hang up."""
        if server:
            self._server.set_result(server)
            asyncio.get_running_loop().call_later(linger, self.stop_listening)
        else:
            self.stop_listening()
            for call in self._calls:
                call.cancel()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                if len(self._calls) >= _MAX_CALLERS:
                    caller.close()
                    continue
                call = asyncio.create_task(self._hold(caller))
                for calls in (self._calls, _every_call):
                    calls.add(call)
                    call.add_done_callback(calls.discard)

    async def _hold(self, caller: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=caller)
        try:
            with suppress(OSError, EOFError):
                async with asyncio.timeout(_HELLO_SECONDS):
                    hello = await reader.readexactly(5)
                    if not hello.startswith(_TLS_HANDSHAKE):
                        return
                    hello += await reader.readexactly(int.from_bytes(hello[3:], "big"))
                if not any(name in hello for name in _OWN_NAMES):
                    self.knocked = True
                    self._announce()
                    server = await asyncio.wait_for(asyncio.shield(self._server), _WAKE_SECONDS)
                    await _splice(hello, reader, writer, server)
        finally:
            writer.close()


class Doors:
    """Those of one runtime, by cluster id."""

    def __init__(self, knocked: Callable[[str], None]) -> None:
        self._knocked = knocked
        self._doors: dict[str, Door] = {}

    def get(self, cluster_id: str) -> Door | None:
        return self._doors.get(cluster_id)

    def was_knocked_on(self, cluster_id: str) -> bool:
        return cluster_id in self._doors and self._doors[cluster_id].knocked

    def open(self, cluster_id: str, address: Address) -> Door:
        """The port is shared, so that the door can open before the API server closes, and close after it opens."""
        if (door := self.get(cluster_id)) is None or not door.is_listening:
            self.release(cluster_id, None)
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            listener = socket.create_server(address, family=family, reuse_port=address.port != 0)
            door = self._doors[cluster_id] = Door(listener, lambda: self._knocked(cluster_id))
        return door

    def release(self, cluster_id: str, server: Address | None, linger: float = 0) -> None:
        if door := self._doors.pop(cluster_id, None):
            door.release(server, linger)


async def _splice(hello: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, server: Address) -> None:
    answers, questions = await asyncio.open_connection(*server)
    try:
        questions.write(hello)
        await asyncio.gather(_copy(reader, questions), _copy(answers, writer))
    finally:
        questions.close()


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError, RuntimeError):  # uvloop's word for writing to a closed connection
            while data := await source.read(2**16):
                sink.write(data)
                await sink.drain()
    finally:
        sink.close()
