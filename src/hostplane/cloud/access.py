"""Who a caller of the secure port is, and what they may see. The cluster decides both."""

import json
import logging
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.x509.oid import NameOID

from hostplane import documents
from hostplane.cloud.options import Options
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig

log = logging.getLogger(__name__)

_TOKEN_REVIEW = kinds.Kind("authentication.k8s.io/v1", "TokenReview", "tokenreviews", namespaced=False)
_ACCESS_REVIEW = kinds.Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False)
_ANONYMOUS = {"username": "system:anonymous", "groups": ["system:unauthenticated"]}
_PROXY_SETTINGS = ("allowed-names", "username-headers", "uid-headers", "group-headers", "extra-headers-prefix")
_REMEMBERED = 1024


@dataclass(frozen=True)
class Trust:
    users: list[x509.Certificate]  # authorities
    proxies: list[x509.Certificate]
    proxy_settings: dict[str, list[str]]


async def read_trust(options: Options, cluster: Client | None) -> Trust:
    """From the flags, and for what they leave out, from the ConfigMap in which the API server publishes its own."""
    published: dict[str, str] = {}
    complete = options.client_ca_file and options.requestheader_client_ca_file
    if cluster and not complete and not options.authentication_skip_lookup:
        try:
            found = await cluster.find(kinds.CONFIG_MAP, "extension-apiserver-authentication", "kube-system")
            published = dig(found, "data", default={})
        except HostplaneError as error:
            if not options.authentication_tolerate_lookup_failure:
                raise HostplaneError(f"cannot learn the cluster's client authorities: {error}") from None
            log.warning("cannot learn the cluster's client authorities: %s", error)

    def authorities(name: str, path: str) -> list[x509.Certificate]:
        pem = documents.read(Path(path)) if path else published.get(name, "").encode()
        try:
            return x509.load_pem_x509_certificates(pem) if pem or path else []
        except ValueError:
            raise InputError(f"--{name}: {path or 'the cluster'} holds no PEM certificate") from None

    def setting(name: str) -> list[str]:
        if options.requestheader_client_ca_file:
            return list(getattr(options, f"requestheader_{name.replace('-', '_')}"))
        return list(json.loads(published.get(f"requestheader-{name}") or "[]") or [])

    return Trust(
        authorities("client-ca-file", options.client_ca_file),
        authorities("requestheader-client-ca-file", options.requestheader_client_ca_file),
        {name: setting(name) for name in _PROXY_SETTINGS},
    )


class Gate:
    def __init__(self, options: Options, trust: Trust, authenticator: Client | None, authorizer: Client | None) -> None:
        self.trust = trust
        self._options, self._authenticator, self._authorizer = options, authenticator, authorizer
        self._reviews: dict[str, tuple[float, Object]] = {}

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_open(request.path):
            try:
                user = await self._identify(request)
                allowed = await self._allows(user, request)
            except HostplaneError as error:
                log.warning("cannot check a caller of %s: %s", request.rel_url.raw_path, error)
                raise web.HTTPInternalServerError(text="the cluster could not check this request") from None
            if not allowed:
                raise web.HTTPForbidden(text=f"forbidden: {user['username']} cannot {request.method.lower()} this path")
        return await handler(request)

    def _is_open(self, path: str) -> bool:
        patterns = ("/" + each.removeprefix("/") for each in self._options.authorization_always_allow_paths)
        return any(path.startswith(each[:-1]) if each.endswith("*") else path == each for each in patterns)

    async def _identify(self, request: web.Request) -> Object:
        connection: ssl.SSLObject | None = request.get_extra_info("ssl_object")
        presented = connection.getpeercert(binary_form=True) if connection else None
        if presented and (user := self._by_certificate(x509.load_der_x509_certificate(presented), request)):
            return user | {"groups": [*user["groups"], "system:authenticated"]}
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and token.isascii() and self._authenticator:
            status = await self._review(self._authenticator, _TOKEN_REVIEW, {"token": token.strip() or "-"})
            if status.get("authenticated"):
                return dict(status["user"])
        if presented or scheme.lower() == "bearer":
            raise web.HTTPUnauthorized(text="unauthorized")
        return _ANONYMOUS

    def _by_certificate(self, certificate: x509.Certificate, request: web.Request) -> Object | None:
        """The handshake has checked its dates and its use. What it stands for depends on who signed it."""
        names, groups = (
            [str(each.value) for each in certificate.subject.get_attributes_for_oid(oid)]
            for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
        )
        allowed = self.trust.proxy_settings["allowed-names"]
        is_proxy = _is_signed(certificate, self.trust.proxies) and (not allowed or (names and names[-1] in allowed))
        if is_proxy and (user := self._by_headers(request)):
            return user
        if names and _is_signed(certificate, self.trust.users):
            return {"username": names[-1], "groups": groups}
        return None

    def _by_headers(self, request: web.Request) -> Object | None:
        settings = self.trust.proxy_settings
        names, uids, groups = (
            [value for header in settings[kind] for value in request.headers.getall(header, []) if value]
            for kind in ("username-headers", "uid-headers", "group-headers")
        )
        extra: dict[str, list[str]] = {}
        for prefix in settings["extra-headers-prefix"]:
            for header, value in request.headers.items():
                if header.lower().startswith(prefix.lower()):
                    extra.setdefault(unquote(header[len(prefix) :].lower()), []).append(value)
        return {"username": names[0], "uid": next(iter(uids), ""), "groups": groups, "extra": extra} if names else None

    async def _allows(self, user: Object, request: web.Request) -> bool:
        if "system:masters" in user.get("groups", []):
            return True
        if not self._authorizer:
            return False
        spec: Object = {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        spec |= {
            "user": user["username"],
            "nonResourceAttributes": {"path": request.path, "verb": request.method.lower()},
        }
        return bool((await self._review(self._authorizer, _ACCESS_REVIEW, spec)).get("allowed"))

    async def _review(self, cluster: Client, kind: kinds.Kind, spec: Object) -> Object:
        key, options = json.dumps(spec), self._options
        if key in self._reviews and time.monotonic() < self._reviews[key][0]:
            return self._reviews[key][1]
        body = {"apiVersion": kind.api_version, "kind": kind.name, "spec": spec}
        status: Object = (await cluster.request("POST", kind.path(), body)).get("status", {})
        if kind is _TOKEN_REVIEW:
            seconds = options.authentication_token_webhook_cache_ttl
        elif status.get("allowed"):
            seconds = options.authorization_webhook_cache_authorized_ttl
        else:
            seconds = options.authorization_webhook_cache_unauthorized_ttl
        if len(self._reviews) >= _REMEMBERED:
            self._reviews.clear()
        self._reviews[key] = (time.monotonic() + seconds, status)
        return status


def _is_signed(certificate: x509.Certificate, authorities: list[x509.Certificate]) -> bool:
    for authority in authorities:
        with suppress(ValueError, TypeError, InvalidSignature):
            certificate.verify_directly_issued_by(authority)
            return True
    return False
