"""What the planner, the installer and care share."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hostplane.api import extensions
from hostplane.api.extension_charts import GROUP
from hostplane.api.extension_seed import SEED
from hostplane.extensions import usage
from hostplane.extensions.failures import Verdict
from hostplane.extensions.marks import Release
from hostplane.extensions.placement import Cluster
from hostplane.extensions.records import Record, Records
from hostplane.extensions.registry import Registry
from hostplane.extensions.target import Target
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig

FINALIZER = f"{GROUP}/controllerinstallation"
_LONGEST_DELAY = 600


@dataclass
class Retry:
    """After a failure Helm is not run again at once, however often the installation is looked at."""

    attempt: str = ""
    due: float = 0
    delay: float = 0
    missing: set[tuple[str, str]] = field(default_factory=set)
    """Kinds whose arrival ends the wait."""

    def wait(self, attempt: str) -> float:
        return max(self.due - time.monotonic(), 0) if attempt == self.attempt else 0

    def failed(self, attempt: str, at_least: float) -> None:
        self.delay = min(max(2 * self.delay if attempt == self.attempt else 1, at_least), _LONGEST_DELAY)
        self.attempt, self.due, self.missing = attempt, time.monotonic() + self.delay, set()


@dataclass
class Progress:
    """What the installer tells care, which alone writes the status."""

    generation: int = 0
    """The last that the installer came to an end with."""
    valid: Verdict | None = None
    setback: Verdict | None = None
    """Why it is not installed as it should be."""
    retry: Retry = field(default_factory=Retry)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by whichever of the two changes the cluster."""
    running: asyncio.Task[Any] | None = None


@dataclass(frozen=True)
class Installation:
    resource: Object
    progress: Progress

    @property
    def name(self) -> str:
        return str(self.resource["metadata"]["name"])

    @property
    def release(self) -> Release:
        return Release(self.resource["spec"]["registrationRef"]["name"])

    @property
    def cluster_id(self) -> str:
        return cluster_id(self.resource)


def cluster_id(installation: Object) -> str:
    """Empty for the management cluster."""
    return str(dig(installation, "spec", "clusterRef", "id", default=""))


class World:
    """`access` gives the operator's access to a hosted cluster, if that serves."""

    def __init__(self, client: Client, registry: Registry, access: Callable[[str], Config | None]) -> None:
        self.client, self.registry = client, registry
        self.seeds = Informer(client, SEED, period=600)
        self.secrets = Informer(client, kinds.SECRET, extensions.GARDEN, period=600)
        self.config_maps = Informer(client, kinds.CONFIG_MAP, extensions.GARDEN, period=600)
        self.records = Records(client, self.secrets)
        self.by_cluster = registry.installations.index(lambda each: [cluster_id(each)])
        self.clusters: dict[str, Cluster] = {}
        self.wake_installer: Callable[[str], None] = lambda _: None
        self.wake_care: Callable[[str, str], None] = lambda _extension, _cluster: None
        self._access = access
        self._progress: dict[str, Progress] = {}
        self._targets: dict[str, Target] = {}

    def installation(self, name: str) -> Installation | None:
        """None if it is gone, or is another controller's."""
        resource = self.registry.installations.get(name)
        if resource is None or FINALIZER not in resource["metadata"].get("finalizers", []):
            self._progress.pop(name, None)
            return None
        return Installation(resource, self._progress.setdefault(name, Progress()))

    def interrupt(self, name: str) -> None:
        """Rather than wait for a hook of a version that is no longer wanted."""
        if (progress := self._progress.get(name)) and progress.running:
            progress.running.cancel()

    def target(self, cluster: str) -> Target | None:
        """None while the cluster does not serve."""
        config = self._config(cluster)
        if config and cluster not in self._targets:
            self._targets[cluster] = Target(config, lambda name: self.wake_care(name, cluster), hosted=bool(cluster))
        target = self._targets.get(cluster)
        return target if target and target.client.config == config else None

    async def disconnect(self, cluster: str) -> None:
        """Drop a connection that is out of date or of no more use."""
        target = self._targets.get(cluster)
        if target and not (target.client.config == self._config(cluster) and self.by_cluster[cluster]):
            await self._targets.pop(cluster).close()

    async def close(self) -> None:
        await asyncio.gather(*(target.close() for target in self._targets.values()))

    def searches(self, installation: Installation, target: Target, record: Record) -> list[usage.Search]:
        """For the objects that would need its controller."""
        name = installation.release.name
        registration = self.registry.registrations.get(name)
        offers = extensions.spec_of(registration).resources if registration and not target.hosted else ()
        inventory = record.inventory
        own = frozenset((ref.kind, ref.name) for ref in inventory)
        found = usage.uses(offers if record.inputs else (), inventory)
        return [usage.Search(target.client, use, name, own) for use in found]

    def _config(self, cluster: str) -> Config | None:
        return self._access(cluster) if cluster else self.client.config
