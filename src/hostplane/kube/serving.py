"""What every long-running program has: /healthz, /metrics, logging and a clean end on SIGTERM."""

import asyncio
import logging
import signal
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

import uvloop
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hostplane.errors import HostplaneError


def health_app(problems: Callable[[], Iterable[str | None]]) -> web.Application:
    """/healthz and /readyz fail while there is a problem. /livez does not, as a restart would not help."""

    async def health(_: web.Request) -> web.Response:
        found = [problem for problem in problems() if problem]
        return web.Response(status=503, text="\n".join(found)) if found else web.Response(text="ok")

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    for path, handler in {"/healthz": health, "/readyz": health, "/livez": alive, "/metrics": metrics}.items():
        app.router.add_get(path, handler)
    return app


@asynccontextmanager
async def serving(app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            raise HostplaneError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()


def run_until_signalled(main: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and SIGINT cancel `main`, which gets to clean up."""

    async def guarded() -> None:
        task = asyncio.create_task(main)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    uvloop.run(guarded())
