"""Microsoft Entra ID or AD FS, the cloud's description of itself, and a managed identity endpoint."""

import secrets
import time

import jwt
from aiohttp import web

from tests.arm.model import Refusal

CLIENT_ID = "fake-client"
CLIENT_SECRET = "fake-secret"
TENANT = "11111111-1111-1111-1111-111111111111"


class Login:
    """Change the credentials here to rotate them. As in Azure, tokens that were issued stay good."""

    def __init__(self, simulator):
        self._simulator = simulator
        self.cloud_name = "AzurePublicCloud"
        self.tenants = {"adfs", TENANT}
        self.secrets = {CLIENT_ID: CLIENT_SECRET}  # by client id
        self.certificates = {}  # client id: an x509.Certificate
        self.federated_tokens = {}  # client id: the text of the token file
        self.managed_identities = {""}  # client or resource ids; empty is the system-assigned one
        self.token_lifetime = 3600
        self.attempts = []  # (client id, whether it was let in)
        self._identity_header = secrets.token_hex()
        self._tokens = {}

    def routes(self):
        return [
            web.get("/metadata/endpoints", self._metadata),
            web.get("/msi/token", self._managed_token),
            web.get("/{tenant:adfs}/.well-known/openid-configuration", self._discovery),
            web.get("/{tenant}/v2.0/.well-known/openid-configuration", self._discovery),
            web.post("/{tenant:adfs}/oauth2/token", self._token),
            web.post("/{tenant:(?!adfs/)[^/]+}/oauth2/v2.0/token", self._token),
        ]

    def managed_identity_environ(self):
        """The variables that send a managed identity's requests here, and not to the metadata address."""
        return {"IDENTITY_ENDPOINT": f"{self._simulator.url}/msi/token", "IDENTITY_HEADER": self._identity_header}

    def revoke_tokens(self):
        self._tokens.clear()

    def principal(self, authorization):
        client, expires = self._tokens.get(authorization.removeprefix("Bearer "), (None, 0))
        if time.time() >= expires:
            raise Refusal(401, "InvalidAuthenticationToken", "The access token is missing, invalid or expired.")
        return client

    async def _metadata(self, request):
        url = self._simulator.url
        authentication = {"loginEndpoint": url, "audiences": [url]}
        return web.json_response([{"name": self.cloud_name, "resourceManager": url, "authentication": authentication}])

    async def _discovery(self, request):
        tenant = request.match_info["tenant"]
        if tenant not in self.tenants:
            return _rejection(400, "invalid_tenant", "AADSTS90002: Tenant not found.")
        base, version = f"{self._simulator.url}/{tenant}", "" if tenant == "adfs" else "/v2.0"
        return web.json_response(
            {
                "issuer": f"{base}{version}",
                "authorization_endpoint": f"{base}/oauth2{version}/authorize",
                "token_endpoint": f"{base}/oauth2{version}/token",
            }
        )

    async def _token(self, request):
        form = await request.post()
        client = form.get("client_id")
        accepted = request.match_info["tenant"] in self.tenants and self._proves(client, form, str(request.url))
        self.attempts.append((client, accepted))
        if not accepted or form.get("grant_type") != "client_credentials":
            return _rejection(401, "invalid_client", "AADSTS7000215: Invalid client credential provided.")
        if f"{self._simulator.url}/.default" not in form.get("scope", "").split():
            return _rejection(400, "invalid_scope", "AADSTS70011: The scope is not valid.")
        return web.json_response(self._issue(client))

    def _proves(self, client, form, url):
        if "client_secret" in form:
            return form["client_secret"] == self.secrets.get(client)
        assertion = form.get("client_assertion", "")
        if client not in self.certificates:
            return assertion == self.federated_tokens.get(client)
        try:
            jwt.decode(
                assertion, self.certificates[client].public_key(), ["RS256", "PS256"], audience=url, issuer=client
            )
        except jwt.InvalidTokenError:
            return False
        return True

    async def _managed_token(self, request):
        identity = request.query.get("client_id") or request.query.get("mi_res_id") or ""
        accepted = request.headers.get("X-IDENTITY-HEADER") == self._identity_header
        accepted = accepted and identity in self.managed_identities
        self.attempts.append((identity, accepted))
        if not accepted:
            return _rejection(400, "invalid_request", "Identity not found.")
        expiry = {"expires_on": str(int(time.time() + self.token_lifetime)), "resource": request.query["resource"]}
        return web.json_response(self._issue(identity) | expiry)

    def _issue(self, client):
        token = secrets.token_urlsafe()
        self._tokens[token] = client, time.time() + self.token_lifetime
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.token_lifetime}


def _rejection(status, error, description):
    return web.json_response({"error": error, "error_description": description}, status=status)
