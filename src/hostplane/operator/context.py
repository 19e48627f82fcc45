"""What the steps of a pass work with."""

from dataclasses import dataclass, field
from typing import Literal

from hostplane.components.plan import Plan
from hostplane.components.site import Site
from hostplane.kube.applier import Applier
from hostplane.kube.client import Client
from hostplane.kube.events import Recorder
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.operator.binding import Bindings
from hostplane.operator.inputs import Inputs
from hostplane.operator.records import Records
from hostplane.operator.status import Findings
from hostplane.operator.tenants import Tenant, Tenants
from hostplane.runtimes.runtime import Health, Hosted, Runtime


@dataclass(frozen=True)
class Context:
    """One for the whole operator."""

    client: Client
    runtime: Runtime
    applier: Applier
    events: Recorder
    resources: Informer
    bindings: Bindings
    records: Records
    inputs: Inputs
    tenants: Tenants

    def wake(self, cluster_id: str) -> None:
        """Start another pass over that cluster."""
        self.runtime.on_change(cluster_id)


@dataclass
class Pass:
    """One look at one cluster. Steps may change the record; it is stored before it is acted on, and at the end."""

    context: Context
    resource: Object
    cluster: Hosted
    findings: Findings
    scope: Literal["all", "etcd", "nothing"] = "all"
    """Which of the cluster's programs are to run."""
    waits: list[float] = field(default_factory=list)
    """Seconds after which some step needs another pass."""


@dataclass(frozen=True)
class Running:
    """What a pass found after it had handed the plan to the runtime."""

    site: Site
    plan: Plan
    health: dict[str, Health]
    """A program that is meant to be stopped is ready once it has."""
    tenant: Tenant | None
    """None while the API server does not serve."""

    @property
    def settled(self) -> bool:
        """Whether all of the plan runs."""
        inside = self.tenant and self.tenant.health
        return bool(inside and inside.ready) and all(each.ready for each in self.health.values())


class Step:
    """A concern that takes part in every pass. Neither method may wait for long: slow work goes in the background."""

    def __init__(self, context: Context) -> None:
        self.context = context

    async def run(self) -> None:
        """Its background work, until cancelled."""

    async def before(self, current: Pass) -> None:
        """Decide what is to run."""

    async def after(self, current: Pass, running: Running) -> None:
        """Look at the result."""

    async def pause(self, cluster_id: str) -> None:
        """Stop what it does to the cluster between passes."""

    async def forget(self, cluster_id: str) -> None:
        """The cluster is about to be stopped and deleted."""
