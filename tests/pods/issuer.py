"""An OpenID Connect issuer on loopback."""

import json
import ssl
import time
from base64 import urlsafe_b64encode
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from hostplane import tls
from hostplane.pki import certificates

AUDIENCE = "kubernetes"


class Issuer:
    def __init__(self, ca):
        self.ca, self.url = ca, ""
        self._key = rsa.generate_private_key(65537, 2048)

    def token(self, **claims):
        claims = {"iss": self.url, "aud": AUDIENCE, "exp": int(time.time()) + 3600} | claims
        signed = ".".join(_encode(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims))
        return f"{signed}.{_encode(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    async def discovery(self, _):
        return web.json_response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})

    async def keys(self, _):
        modulus = self._key.public_key().public_numbers().n.to_bytes(256, "big")
        return web.json_response({"keys": [{"kty": "RSA", "alg": "RS256", "n": _encode(modulus), "e": "AQAB"}]})


def _encode(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


@asynccontextmanager
async def serving():
    authority = certificates.new_authority("issuer")
    leaf = certificates.issue(authority, "issuer", hosts=["127.0.0.1"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_identity(context, leaf.certificate, leaf.key)
    issuer, app = Issuer(authority.certificate), web.Application()
    app.router.add_get("/.well-known/openid-configuration", issuer.discovery)
    app.router.add_get("/keys", issuer.keys)
    server = TestServer(app)
    await server.start_server(ssl=context)
    issuer.url = f"https://127.0.0.1:{server.port}"
    try:
        yield issuer
    finally:
        await server.close()
