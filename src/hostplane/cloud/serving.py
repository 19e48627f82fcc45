"""The secure port, and the deprecated plain one."""

import asyncio
import dataclasses
import json
import logging
import re
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from hostplane import documents, files, tls
from hostplane.cloud import flags
from hostplane.cloud.access import Gate, Trust, read_trust
from hostplane.cloud.connection import AGENT
from hostplane.cloud.options import Options
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.client import Client
from hostplane.kube.serving import health_app, serving
from hostplane.kube.tasks import alongside
from hostplane.pki import certificates

log = logging.getLogger(__name__)

Problems = Callable[[], Iterable[str | None]]

_FILE_SECONDS, _LOOKUP_SECONDS = 2, 60


@asynccontextmanager
async def plain_port(options: Options, problems: Problems) -> AsyncIterator[None]:
    @web.middleware
    async def health_only(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in ("/healthz", "/readyz", "/livez"):
            raise web.HTTPNotFound
        return await handler(request)

    app = health_app(problems)
    app.middlewares.append(health_only)
    async with serving(app, options.address, options.port):
        yield


@asynccontextmanager
async def secure_port(
    options: Options, problems: Problems, authenticator: Client | None, authorizer: Client | None
) -> AsyncIterator[None]:
    gate = Gate(options, await read_trust(options, authenticator), authenticator, authorizer)
    identities = _Identities(options, gate.trust)

    async def configz(_: web.Request) -> web.Response:
        return web.json_response(text=json.dumps({AGENT: dataclasses.asdict(options)}, default=str))

    async def refresh() -> None:
        while True:
            try:
                for _ in range(_LOOKUP_SECONDS // _FILE_SECONDS):
                    await asyncio.sleep(_FILE_SECONDS)
                    identities.refresh(gate.trust)
                gate.trust = await read_trust(options, authenticator)
            except HostplaneError as error:
                log.warning("the secure port keeps its certificates: %s", error)

    app = health_app(problems)
    app.router.add_get("/configz", configz)
    app.middlewares.append(gate.guard)
    async with serving(app, options.bind_address, options.secure_port, identities.front), alongside(refresh()):
        yield


class _Identities:
    """Serving certificates by host name. Each handshake is handed from `front` to the latest context for its name."""

    def __init__(self, options: Options, trust: Trust) -> None:
        self._options = options
        self._own = None if options.tls_cert_file else _self_signed(options)
        self._loaded: object = None
        self._contexts: dict[str, ssl.SSLContext] = {}
        self.refresh(trust)
        self.front = self._contexts[""]
        self.front.sni_callback = self._choose

    def refresh(self, trust: Trust) -> None:
        options = self._options
        pairs: list[tuple[tuple[str, ...], tuple[str, str]]] = [
            (("",), self._own or _read_pair(options.tls_cert_file, options.tls_private_key_file))
        ]
        for entry in options.tls_sni_cert_key:
            paths, _, names = entry.partition(":")
            pair = _read_pair(*flags.listed(paths))
            pairs.append((flags.listed(names.lower()) or _host_names(pair[0]), pair))
        if self._loaded != (pairs, trust):
            self._contexts = {name: self._context(pair, trust) for names, pair in reversed(pairs) for name in names}
            self._loaded = (pairs, trust)

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: ssl.SSLContext) -> None:
        name = (name or "").lower()
        candidates = (name, "*." + name.partition(".")[2], "")
        connection.context = next(self._contexts[each] for each in candidates if each in self._contexts)

    def _context(self, pair: tuple[str, str], trust: Trust) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        newest = self._options.tls_min_version == "VersionTLS13"
        context.minimum_version = ssl.TLSVersion.TLSv1_3 if newest else ssl.TLSVersion.TLSv1_2
        _limit_ciphers(context, self._options.tls_cipher_suites)
        try:
            tls.load_identity(context, *pair)
        except ssl.SSLError as error:
            raise InputError(f"a serving certificate or its key cannot be used: {error.reason or error}") from None
        if authorities := trust.users + trust.proxies:
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            context.load_verify_locations(cadata=b"".join(each.public_bytes(Encoding.DER) for each in authorities))
        return context


def _read_pair(certificate: str, key: str) -> tuple[str, str]:
    first, second = (documents.read(Path(path)).decode("utf-8-sig", "replace") for path in (certificate, key))
    return first, second


def _self_signed(options: Options) -> tuple[str, str]:
    paths = [Path(options.cert_dir, f"{AGENT}.{suffix}") for suffix in ("crt", "key")]
    if options.cert_dir and all(path.exists() for path in paths):
        return _read_pair(*map(str, paths))
    authority = certificates.new_authority("localhost-ca")
    leaf = certificates.issue(authority, "localhost", hosts=["localhost", "127.0.0.1", "::1"], client=False)
    pair = leaf.certificate + authority.certificate, leaf.key
    if options.cert_dir:
        try:
            files.private_folder(Path(options.cert_dir))
            for path, pem in zip(paths, pair, strict=True):
                files.write_private(path, pem.encode())
        except OSError as error:
            raise InputError(f"--cert-dir: cannot write to {options.cert_dir}: {error.strerror}") from None
    return pair


def _host_names(pem: str) -> tuple[str, ...]:
    try:
        names = x509.load_pem_x509_certificate(pem.encode()).extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        )
    except (ValueError, x509.ExtensionNotFound):
        raise InputError("--tls-sni-cert-key: a certificate is malformed, or names no host") from None
    return tuple(name.lower() for name in names.value.get_values_for_type(x509.DNSName))


def _limit_ciphers(context: ssl.SSLContext, suites: tuple[str, ...]) -> None:
    """Go uses IANA's names and OpenSSL its own. Neither lets the suites of TLS 1.3 be chosen."""
    names = []
    for suite in suites:
        if "_WITH_" in suite or not suite.startswith(("TLS_AES_", "TLS_CHACHA20_")):
            short = re.sub(r"^TLS_(RSA_WITH_)?|WITH_|CBC_|(?<=POLY1305)_SHA256|(?<=AES)_", "", suite)
            names.append(short.replace("_", "-"))
    if names:
        try:
            context.set_ciphers(":".join(names))
        except ssl.SSLError:
            raise InputError("--tls-cipher-suites names no suite that can be served") from None
