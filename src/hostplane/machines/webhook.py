"""Admission over HTTPS, as the API server asks for it."""

import logging
import ssl
from base64 import b64encode
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from pathlib import Path

import msgspec
from aiohttp import web

from hostplane import tls
from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.kinds import Object
from hostplane.machines.admission import Admission

log = logging.getLogger(__name__)

_MAX_BYTES = 7 * 2**20  # the API server takes 3 MiB, and sends both the old object and the new


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    object: Object
    old_object: Object | None = None


class _Review(msgspec.Struct):
    request: _Request


def application(admission: Admission) -> web.Application:
    app = web.Application()
    app.router.add_post(f"/{MACHINE.plural}", partial(_review, admission.machine))
    app.router.add_post(f"/{MACHINE_DEPLOYMENT.plural}", partial(_review, admission.deployment))
    return app


async def _review(admit: Callable[[Object, Object | None], Awaitable[Object]], call: web.Request) -> web.Response:
    try:
        request = msgspec.json.decode(await call.clone(client_max_size=_MAX_BYTES).read(), type=_Review).request
    except (msgspec.DecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}") from None
    try:
        patch = [{"op": "add", "path": "/spec", "value": await admit(request.object, request.old_object)}]
        verdict = {"allowed": True, "patchType": "JSONPatch", "patch": b64encode(msgspec.json.encode(patch)).decode()}
    except HostplaneError as error:
        code = 400 if isinstance(error, InputError) else 503
        verdict = {"allowed": False, "status": {"code": code, "message": str(error)}}
    except RecursionError:
        verdict = {"allowed": False, "status": {"code": 400, "message": "spec: it is nested too deeply"}}
    response = {"uid": request.uid, **verdict}
    return web.json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def reloading_context(path: Path) -> ssl.SSLContext:
    """Each handshake uses the certificate and key that the file holds at that moment."""

    def hand_over(connection: ssl.SSLObject, _name: str | None, _front: ssl.SSLContext) -> None:
        try:
            connection.context = _context(path.read_text())
        except OSError as error:
            log.warning("serving the first certificate, as %s cannot be used: %s", path, error)

    front = _context(path.read_text())
    front.sni_callback = hand_over
    return front


@lru_cache(maxsize=1)
def _context(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_identity(context, pem, "")
    return context
