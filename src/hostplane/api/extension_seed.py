"""The Seed resource, by which an administrator describes the management cluster to extensions."""

from typing import Any

from hostplane.api.extension_charts import GROUP
from hostplane.api.model import AGE, Model, Resource, column, rule
from hostplane.kube.kinds import Kind

SEED = Kind(f"{GROUP}/v1beta1", "Seed", "seeds", namespaced=False)
SEED_NAME = "management"


class SeedProvider(Model, frozen=True):
    type: str = ""
    """Charts get it as gardener.seed.provider."""
    region: str = ""
    """Charts get it as gardener.seed.region."""
    zones: tuple[str, ...] = ()
    """The region's zones."""


class SeedSpec(Model, frozen=True):
    provider: SeedProvider = SeedProvider()
    """Where the management cluster runs."""
    networks: dict[str, Any] = {}
    """Its nodes, pods, services and blockCIDRs."""
    ingress: dict[str, Any] = {}
    """Its domain."""
    settings: dict[str, Any] = {}
    """Such as topologyAwareRouting.enabled."""
    taints: tuple[dict[str, str], ...] = ()
    """Each has a key, and may have a value."""
    volume: dict[str, Any] = {}
    """Its providers."""


class Seed(Model, frozen=True):
    """What extensions are told about the management cluster. It is optional."""

    spec: SeedSpec = SeedSpec()
    """Charts get it as gardener.seed.spec."""


RESOURCE = Resource(
    SEED,
    Seed,
    columns=[column("Provider", ".spec.provider.type"), column("Region", ".spec.provider.region"), AGE],
    rules=[rule(f"self.metadata.name == '{SEED_NAME}'", f"the only Seed is called {SEED_NAME}")],
)
