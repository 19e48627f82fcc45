"""The three watches that run even while nothing is registered."""

from collections.abc import Coroutine
from typing import Any

from hostplane.api.extension_charts import DEPLOYMENT
from hostplane.api.extensions import INSTALLATION, REGISTRATION
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer

_PERIOD = 600


class Registry:
    def __init__(self, client: Client) -> None:
        self.registrations = Informer(client, REGISTRATION, period=_PERIOD)
        self.deployments = Informer(client, DEPLOYMENT, period=_PERIOD)
        self.installations = Informer(client, INSTALLATION, period=_PERIOD)
        self.caches = (self.registrations, self.deployments, self.installations)

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        return [cache.run() for cache in self.caches]
