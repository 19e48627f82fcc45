"""What the operator asks of a runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from hostplane.api.cluster import Spec
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.components.workload import Workload
from hostplane.errors import HostplaneError
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.runtimes.doors import Doors

NAMESPACE_PREFIX = "hostplane-"


@dataclass(frozen=True)
class Hosted:
    """A cluster, as its runtime knows it. Nothing here depends on the name of its resource."""

    namespace: Object
    record: Record

    @property
    def namespace_name(self) -> str:
        return str(self.namespace["metadata"]["name"])

    @property
    def id(self) -> str:
        return id_of(self.namespace_name)


class Health(NamedTuple):
    ready: bool
    """Whether every replica serves, as it is now described."""
    reason: str = "Ready"
    message: str = ""
    serving: bool = False
    """Whether some replica serves, whatever its age."""


READY = Health(ready=True, serving=True)
STOPPED = Health(ready=True, reason="Stopped")


class BlockedError(HostplaneError):
    """A pass cannot go on until something changes, which will start the next pass. It goes into the status."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Leeway:
    """Where the operator may keep backups at a spec's word."""

    folder: Path | None
    """For those that name no destination."""
    any_folder: bool
    may_call: Callable[[str], bool]
    """Gets an IP address."""


class Runtime(Protocol):
    leeway: Leeway
    on_change: Callable[[str], None]
    """Set by the operator. It gets the id of a cluster that needs another pass."""
    doors: Doors

    async def run(self) -> None:
        """Until cancelled."""

    def problems(self) -> list[str | None]: ...

    def check(self, spec: Spec) -> None:
        """Refuse what may not run here."""

    def preferred_versions(self) -> tuple[str, ...]: ...

    async def site(self, cluster: Hosted) -> Site:
        """Reserve what the cluster needs before it can be described, such as its ports."""

    async def sync(self, cluster: Hosted, site: Site, workloads: Sequence[Workload]) -> dict[str, Health]:
        """Run these and no others, without waiting for them."""

    def reach(self, cluster: Hosted, site: Site, config: Config, name: str) -> Config:
        """`config` with an address at which the operator reaches that workload or etcd member."""

    def replicas(self, cluster: Hosted, config: Config) -> list[Config]:
        """What `reach` gives for the API server, turned into one for each of its replicas."""

    async def remove(self, namespace: Object) -> None:
        """Stop the programs and delete their data and the namespace. Raises BlockedError until all of that is done."""


def id_of(namespace: str) -> str:
    return namespace.removeprefix(NAMESPACE_PREFIX)
