"""What a request presents to the API server, kept fresh: token files are read again and exec plugins run again."""

import asyncio
import json
import math
import os
import ssl
import sys
import time
from dataclasses import dataclass, field
from datetime import datetime

from hostplane import documents, tls
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object

_PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_TOKEN_FILE_SECONDS = 60  # client-go's period; the kubelet replaces a token minutes before it expires
_PLUGIN_SECONDS = 300  # long enough for a sign-in in a browser


@dataclass(frozen=True)
class Identity:
    context: ssl.SSLContext
    token: str = field(repr=False)
    expires: float = math.inf


class Credentials:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._context = self._new_context(config.certificate, config.key)
        self._identity: Identity | None = None
        self._refreshing = asyncio.Lock()

    async def current(self) -> Identity:
        async with self._refreshing:
            if self._identity is None or time.time() >= self._identity.expires:
                self._identity = await self._fetch()
            return self._identity

    def refused(self, identity: Identity) -> None:
        if self._identity is identity:
            self._identity = None

    async def _fetch(self) -> Identity:
        config = self._config
        if config.token_file:
            token = documents.read(config.token_file).decode("utf-8-sig").strip()
            return Identity(self._context, token, time.time() + _TOKEN_FILE_SECONDS)
        if config.token or not config.plugin:
            return Identity(self._context, config.token)
        status = await _run_plugin(config.plugin, config.cluster_section())
        certificate, expiry = status.get("clientCertificateData"), status.get("expirationTimestamp")
        return Identity(
            self._new_context(certificate, status.get("clientKeyData", "")) if certificate else self._context,
            status.get("token", ""),
            datetime.fromisoformat(expiry).timestamp() if expiry else math.inf,
        )

    def _new_context(self, certificate: str, key: str) -> ssl.SSLContext:
        try:
            context = tls.client_context(self._config.ca, certificate, key)
        except (ssl.SSLError, TypeError) as error:
            raise InputError(f"the certificates for {self._config.server} cannot be used: {error}") from None
        if self._config.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


async def _run_plugin(plugin: Object, cluster: Object) -> Object:
    command, version = plugin.get("command", ""), plugin.get("apiVersion")
    if version not in _PLUGIN_VERSIONS:
        raise InputError(f"exec plugin {command}: apiVersion must be one of {', '.join(_PLUGIN_VERSIONS)}")
    interactive = plugin.get("interactiveMode") != "Never" and sys.stdin is not None and sys.stdin.isatty()
    spec = {"interactive": interactive} | ({"cluster": cluster} if plugin.get("provideClusterInfo") else {})
    environment = os.environ | {each["name"]: each["value"] for each in plugin.get("env") or []}
    environment["KUBERNETES_EXEC_INFO"] = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec})
    try:
        process = await asyncio.create_subprocess_exec(
            command,
            *plugin.get("args") or [],
            env=environment,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = plugin.get("installHint", "")
        raise HostplaneError(f"cannot run the exec plugin {command}: {error.strerror}. {hint}".strip()) from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise HostplaneError(f"the exec plugin {command} failed with status {process.returncode}")
    status = documents.load_one(output, f"the output of {command}").get("status")
    if not isinstance(status, dict):
        raise HostplaneError(f"the exec plugin {command} printed no ExecCredential status")
    return status
