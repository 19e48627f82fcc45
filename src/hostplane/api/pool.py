"""The ClusterPool resource."""

from typing import Annotated, Any

import msgspec

from hostplane.api.cluster import HCP, Spec, references
from hostplane.api.model import AGE, Condition, Model, Resource, column, read
from hostplane.errors import InputError
from hostplane.kube.kinds import Kind, Object

POOL = Kind(HCP.api_version, "ClusterPool", "clusterpools", namespaced=False)
MAX_SIZE = 100


class PoolSpec(Model, frozen=True):
    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_SIZE)] = 0
    """How many spares to keep."""
    template: dict[str, Any] = {}
    """The spares' spec, as in a HostedControlPlane. Changing it replaces them."""


class PoolStatus(Model, frozen=True):
    ready: int | None = None
    """How many spares can be claimed now."""
    observed_generation: int = 0
    """The generation of the spec that this status describes."""
    conditions: tuple[Condition, ...] = ()
    """Ready is true when the pool is full."""


class ClusterPool(Model, frozen=True):
    """Unused control planes, kept ready. A new HostedControlPlane in any namespace claims one that fits it."""

    spec: PoolSpec = PoolSpec()
    """The spares that are wanted."""
    status: PoolStatus | None = None
    """The pool as it is."""


RESOURCE = Resource(
    POOL,
    ClusterPool,
    columns=[column("Size", ".spec.size", "integer"), column("Ready", ".status.ready", "integer"), AGE],
)


def template_of(pool: Object) -> Spec:
    """The CRD leaves it untyped, as a cluster's rules against changing a field must not hold for a template."""
    spec = read(read(pool.get("spec") or {}, PoolSpec, "spec").template, Spec, "spec.template")
    if spec.platform.chosen() or references(spec) or spec.restore or spec.asleep:
        raise InputError("spec.template cannot have a platform, name a Secret, restore data or sleep")
    return spec


def fits(spare: Spec, wanted: Spec) -> bool:
    """Whether a spare, of the right version, can become `wanted` by restarting components."""
    fixed = [(s.availability, s.networking, s.hosting.storage_class, s.hosting.storage_size) for s in (spare, wanted)]
    return fixed[0] == fixed[1] and not wanted.restore and not wanted.asleep
