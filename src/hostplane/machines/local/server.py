"""The serving side of `protocol`."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from hostplane import files
from hostplane.errors import HostplaneError, InputError
from hostplane.machines.local import archives
from hostplane.machines.local.fleet import Fleet
from hostplane.machines.local.protocol import Order

_MACHINE = "/machines/{uid:[-0-9a-f]{36}}"


def application(fleet: Fleet, uploads: Path) -> web.Application:
    shutil.rmtree(uploads, ignore_errors=True)

    async def addresses(_: web.Request) -> web.Response:
        return web.json_response({uid: machine.spec.ip for uid, machine in fleet.machines.items()})

    async def create(request: web.Request) -> web.Response:
        order = msgspec.json.decode(await request.read(), type=Order)
        return web.json_response((await fleet.create(request.match_info["uid"], order)).spec.ip)

    async def delete(request: web.Request) -> web.Response:
        await fleet.delete(request.match_info["uid"])
        return web.json_response(None)

    async def load(request: web.Request) -> web.Response:
        with tempfile.TemporaryDirectory(dir=files.private_folder(uploads)) as scratch:
            archive = Path(scratch, "archive.tar")
            with tempfile.TemporaryFile(dir=scratch) as upload:
                async for chunk in request.content.iter_any():
                    upload.write(chunk)
                upload.seek(0)
                names = await asyncio.to_thread(archives.unpack, upload, archive)
            await fleet.load(archive)
        return web.json_response(names)

    app = web.Application(middlewares=[_explain])
    app.add_routes(
        [
            web.get("/machines", addresses),
            web.put(_MACHINE, create),
            web.delete(_MACHINE, delete),
            web.post("/images", load),
        ]
    )
    return app


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (InputError, msgspec.DecodeError) as error:
        return web.Response(status=400, text=str(error))
    except (HostplaneError, OSError) as error:
        return web.Response(status=503, text=str(error))
