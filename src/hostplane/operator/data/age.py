"""Encrypting a backup as an ordinary age file, chunk by chunk."""

import asyncio
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from hostplane.errors import InputError
from hostplane.operator.data.archive import Chunks

_MARKS = (b"age-encryption.org/", b"-----BEGIN AGE")
_CHUNK = 2**18
_MOST_BEFORE_OUTPUT = 2**17  # age's header, which it holds in memory, and its first block of 64 KiB


def new_identity() -> str:
    import pyrage

    return str(pyrage.x25519.Identity.generate())


def recipient_of(identity: str) -> str:
    import pyrage

    return str(pyrage.x25519.Identity.from_str(identity).to_public())


def identities(data: bytes, source: str) -> list[str]:
    """The keys in a file such as age-keygen writes."""
    import pyrage

    lines = [line.strip() for line in data.decode("utf-8-sig", "replace").splitlines()]
    keys = [line for line in lines if line and not line.startswith("#")]
    with suppress(pyrage.IdentityError):
        if [recipient_of(key) for key in keys]:
            return keys
    raise InputError(f"{source} must hold age keys, each a line that starts with AGE-SECRET-KEY-1")


def encrypted(chunks: Chunks, recipients: Sequence[str]) -> Chunks:
    """With no recipients, they pass as they are."""
    if not recipients:
        return chunks
    import pyrage

    keys = [pyrage.x25519.Recipient.from_str(each) for each in recipients]
    return _Pipe().through(lambda pipe: pyrage.encrypt_io(pipe, pipe, keys), chunks)


async def decrypted(chunks: Chunks, keys: Sequence[str], source: str, key_option: str) -> Chunks:
    """Chunks that are not encrypted pass as they are. `key_option` is how the user would give a key."""
    first = await anext(chunks, b"")
    whole = _joined(first, chunks)
    if first.startswith(_MARKS):
        if not keys:
            raise InputError(f"{source} is encrypted: give its age key with {key_option}")
        import pyrage

        parsed = [pyrage.x25519.Identity.from_str(each) for each in keys]
        whole = _Pipe().through(lambda pipe: pyrage.decrypt_io(pipe, pipe, parsed), whole)
    try:
        async for chunk in whole:
            yield chunk
    except _AgeError as error:
        raise InputError(f"{source} is damaged, or encrypted to another key: {error}") from None


async def _joined(first: bytes, rest: Chunks) -> Chunks:
    yield first
    async for chunk in rest:
        yield chunk


class _AgeError(Exception):
    pass


class _Pipe:
    """The file that pyrage reads and writes. It blocks, so it has a thread, which takes turns with the event loop."""

    def __init__(self) -> None:
        self._turns: asyncio.Queue[tuple[bytes, bool] | _AgeError | None] = asyncio.Queue()
        """Output, and whether input is wanted. None is the end."""
        self._answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._input, self._output = memoryview(b""), bytearray()
        self._allowance: float = _MOST_BEFORE_OUTPUT
        self._loop = asyncio.get_running_loop()

    async def through(self, convert: Callable[["_Pipe"], None], chunks: Chunks) -> Chunks:
        threading.Thread(target=self._run, args=[convert], daemon=True).start()
        try:
            while (turn := await self._turns.get()) is not None:
                if isinstance(turn, _AgeError):
                    raise turn
                output, hungry = turn
                if output:
                    yield output
                self._answers.put(await anext(chunks, b"") if hungry else b"")
        finally:
            self._answers.put(None)

    def read(self, size: int) -> bytes:
        if self._allowance < 0:
            raise OSError("its header is too long")
        if not self._input:
            self._input = memoryview(self._turn(hungry=True))
        taken, self._input = self._input[:size], self._input[size:]
        self._allowance -= len(taken)
        return bytes(taken)

    def write(self, data: bytes) -> int:
        self._allowance = float("inf")
        self._output += data
        if len(self._output) >= _CHUNK:
            self._turn(hungry=False)
        return len(data)

    def flush(self) -> None:
        pass

    def _run(self, convert: Callable[["_Pipe"], None]) -> None:
        failure = None
        try:
            convert(self)
            self._turn(hungry=False)
        except BaseException as error:  # a panic in Rust is no Exception
            failure = _AgeError(str(error))
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._turns.put_nowait, failure)

    def _turn(self, *, hungry: bool) -> bytes:
        self._loop.call_soon_threadsafe(self._turns.put_nowait, (bytes(self._output), hungry))
        self._output.clear()
        if (answer := self._answers.get()) is None:
            self._answers.put(None)
            raise OSError("nobody is reading")
        return answer
