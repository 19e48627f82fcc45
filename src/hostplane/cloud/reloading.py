"""Reading the cloud config, and following its changes without ever dropping one that works."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from pathlib import Path

from prometheus_client import Counter, Gauge

from hostplane import documents
from hostplane.azure import config as cloud_conf
from hostplane.azure.config import CloudConfig
from hostplane.cloud.connection import Cloud, Connection
from hostplane.cloud.options import Options
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.events import Recorder
from hostplane.kube.kinds import Object
from hostplane.kube.objects import decode_secret
from hostplane.kube.tasks import alongside
from hostplane.kube.waiting import states

log = logging.getLogger(__name__)

_RELOADS = Counter("hostplane_cloud_config_reloads", "Cloud configs that were tried.", ["result"])
_STALE = Gauge("hostplane_cloud_config_stale", "1 while the latest cloud config cannot be used.")
_FILE_SECONDS = 0.25  # reading by path follows every kind of swap: in place, by rename or by symlink
_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0

Content = bytes | str
"""The config, or why there is none."""


class Loader:
    def __init__(self, options: Options, kube: Client, events: Recorder, connection: Connection) -> None:
        self._options, self._kube, self._events, self._connection = options, kube, events, connection
        secret = options.cloud_config_secret_name, options.cloud_config_secret_namespace
        self._source = options.cloud_config or f"the Secret {secret[1]}/{secret[0]}"
        # A file has no object of its own, so its events go where operators look for this program: its Lease.
        lease = options.leader_elect_resource_name, options.leader_elect_resource_namespace
        kind, place = (kinds.LEASE, lease) if options.cloud_config else (kinds.SECRET, secret)
        self._subject: Object = kind.new(*place, metadata={"uid": ""})
        self._config: CloudConfig | None = None
        self.problem: str | None = "the cloud config has not been read yet"
        """Why there is no config at all."""

    async def run(self) -> None:
        """Without reloading, returns once the config is in use, or fails."""
        if not self._options.enable_dynamic_reloading:
            await self._use(self._read_file())
            return
        contents = self._file_contents() if self._options.cloud_config else self._secret_contents()
        content = await anext(contents)
        while True:
            async with alongside(self._try_until_used(content)):  # a newer config cuts the attempt short
                previous = content
                while content == previous:
                    content = await anext(contents)

    async def _try_until_used(self, content: Content) -> None:
        wait = _FIRST_RETRY
        while True:
            try:
                await self._use(content)
            except HostplaneError as error:
                self._note_failure(error)
            else:
                _STALE.set(0)
                return
            await asyncio.sleep(wait)  # a new credential takes a while to be known, and a file that it names to appear
            wait = min(wait * 2, _LAST_RETRY)

    async def _use(self, content: Content) -> None:
        if isinstance(content, str):
            raise InputError(content)
        config = cloud_conf.parse(content, self._source, os.environ)
        if config == self._config:
            return
        cloud = None if config.disable_cloud_provider else await Cloud.connect(config, os.environ)
        if self._config:
            _RELOADS.labels("applied").inc()
            self._events.normal(self._subject, "CloudConfigReloaded", f"The new config in {self._source} is in use")
        log.info("using the cloud config in %s%s", self._source, "" if cloud else ", which parks all controllers")
        self._config, self.problem = config, None
        await asyncio.shield(self._connection.swap(cloud))

    def _note_failure(self, error: HostplaneError) -> None:
        _RELOADS.labels("rejected").inc()
        _STALE.set(1)
        outcome = "the last good cloud config stays in use" if self._config else "waiting for a usable cloud config"
        log.error("%s: %s", outcome, error)
        self._events.warning(self._subject, "CloudConfigRejected", f"{outcome}: {error}")
        if not self._config:
            self.problem = str(error)

    def _read_file(self) -> Content:
        try:
            return documents.read(Path(self._options.cloud_config))
        except InputError as error:
            return str(error)

    async def _file_contents(self) -> AsyncIterator[Content]:
        content = self._read_file()
        yield content
        while True:
            await asyncio.sleep(_FILE_SECONDS)
            before, content = content, self._read_file()
            if content == before:  # half of a file that is being written in place may well be valid YAML
                yield content

    async def _secret_contents(self) -> AsyncIterator[Content]:
        options, key = self._options, self._options.cloud_config_key
        name, namespace = options.cloud_config_secret_name, options.cloud_config_secret_namespace
        async for secret in states(self._kube, kinds.SECRET, name, namespace):
            if secret:
                self._subject["metadata"]["uid"] = secret["metadata"]["uid"]
                yield decode_secret(secret).get(key, f"{self._source} has no key {key}")
            else:
                yield f"{self._source} does not exist"
