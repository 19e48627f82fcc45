"""Asking a program on this machine whether it is well."""

import asyncio
from functools import lru_cache

from hostplane import tls
from hostplane.programs.program import Program

_TIMEOUT = 5

_context = lru_cache(maxsize=256)(tls.client_context)


async def answers(program: Program, path: str, expected: str = "") -> bool:
    """Whether a GET succeeds. It is written out here because importing an HTTP client would slow every start."""
    probe, identity = program.probe, program.files.get(program.probe.identity, "")
    context = _context(program.files[probe.ca], identity) if probe.ca else None
    try:
        async with asyncio.timeout(_TIMEOUT):
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", probe.port, ssl=context, server_hostname=probe.server_name
            )
            try:
                writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
                if (await reader.readline()).split()[1:2] != [b"200"]:
                    return False
                return not expected or bool(await reader.readuntil(expected.encode()))
            finally:
                writer.close()
    except (OSError, EOFError, ValueError, asyncio.LimitOverrunError):
        return False
