"""Access tokens for the one credential that a cloud config names."""

import asyncio
import time
from typing import TYPE_CHECKING, Any

from hostplane.azure.clouds import Endpoints
from hostplane.azure.config import CloudConfig
from hostplane.azure.errors import ArmError, Unreachable
from hostplane.azure.transport import Route
from hostplane.errors import HostplaneError, InputError

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken, TokenCredential

_RENEW_EARLY = 300  # seconds
_RENEW_AGAIN = 30


class Tokens:
    """Keeps one token fresh for any number of concurrent requests."""

    def __init__(self, config: CloudConfig, endpoints: Endpoints, route: Route) -> None:
        self._config = config
        self._endpoints = endpoints
        self._route = route
        self._token = ""
        self._renew_at = self._expires_at = 0.0
        self._renewal: asyncio.Task[None] | None = None

    async def get(self) -> str:
        if time.time() >= self._renew_at:
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._renew())
            await asyncio.shield(self._renewal)
        return self._token

    def discard(self, token: str) -> None:
        """ARM did not accept this token, so the next request logs in again."""
        if token == self._token:
            self._renew_at = self._expires_at = 0.0

    async def _renew(self) -> None:
        try:
            self._token, self._expires_at = await asyncio.to_thread(self._log_in)
            self._renew_at = max(self._expires_at - _RENEW_EARLY, (time.time() + self._expires_at) / 2)
        except HostplaneError:
            # The token that we have is good until it expires, and the login service may be back by then.
            self._renew_at = min(time.time() + _RENEW_AGAIN, self._expires_at)
            if time.time() >= self._expires_at:
                raise

    def _log_in(self) -> "AccessToken":
        # azure-identity is slow to import, and only its blocking credentials discover an AD FS token endpoint.
        from azure.core.exceptions import AzureError, ServiceRequestError, ServiceResponseError
        from azure.core.pipeline.transport import RequestsTransport

        verify = self._route.ca_file or True
        with RequestsTransport(
            use_env_settings=False, connection_verify=verify, connection_timeout=10, read_timeout=20
        ) as transport:
            try:
                # A new credential each time reads a rotated certificate or token file, and has no stale cache.
                credential = self._credential(transport=transport, retry_total=2)
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"the cloud config's credential cannot be used: {self._hide(error)}") from None
            try:
                return credential.get_token(f"{self._endpoints.audience}/.default")
            except (AzureError, OSError, ValueError) as error:
                answer = getattr(error, "status_code", None) or 0
                lost = isinstance(error.__cause__ or error, ServiceRequestError | ServiceResponseError)
                if lost or answer == 429 or answer >= 500:
                    raise Unreachable(0, "LoginUnreachable", self._hide(error), request="logging in") from None
                raise ArmError(401, "LoginFailed", self._hide(error), request="logging in") from None

    def _credential(self, **options: Any) -> "TokenCredential":
        from azure import identity

        config = self._config
        if config.use_managed_identity_extension and not config.use_federated_workload_identity_extension:
            assigned = config.user_assigned_identity_id
            if "/subscriptions/" in assigned.lower():
                return identity.ManagedIdentityCredential(identity_config={"resource_id": assigned}, **options)
            return identity.ManagedIdentityCredential(client_id=assigned or None, **options)

        # azure-identity would take an empty value from the process's environment, which may be another cluster's.
        options["tenant_id"] = _required(config.tenant_id, "tenantId")
        options["client_id"] = _required(config.aad_client_id, "aadClientId")
        options["authority"] = self._endpoints.login.removesuffix("/adfs")
        if proxy := self._route.proxy_for(self._endpoints.login):
            options["proxies"] = {"https": proxy}
        if config.use_federated_workload_identity_extension:
            path = _required(config.aad_federated_token_file, "aadFederatedTokenFile")
            return identity.WorkloadIdentityCredential(token_file_path=path, **options)
        options["disable_instance_discovery"] = True  # it would ask the public cloud about a private one
        if config.aad_client_secret:
            return identity.ClientSecretCredential(client_secret=config.aad_client_secret, **options)
        path = _required(config.aad_client_cert_path, "aadClientSecret, aadClientCertPath or other credential")
        password = config.aad_client_cert_password or None
        return identity.CertificateCredential(certificate_path=path, password=password, **options)

    def _hide(self, error: Exception) -> str:
        text = str(error).partition("\n")[0]
        for secret in filter(None, (self._config.aad_client_secret, self._config.aad_client_cert_password)):
            text = text.replace(secret, "<hidden>")
        return text


def _required(value: str, key: str) -> str:
    if not value:
        raise InputError(f"the cloud config has no {key}")
    return value
