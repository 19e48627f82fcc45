"""Taking a new spec into a cluster's record. `diff` does the same, to tell what would happen."""

import msgspec

from hostplane.api import validation
from hostplane.api.cluster import Spec
from hostplane.components.record import Record


def accept(held: Record | None, spec: Spec, infra_id: str, preferred: tuple[str, ...] = ()) -> Record:
    """The record with `spec` in force, or an InputError. `held` is not changed."""
    version = validation.check(spec, held.version if held else "", preferred)
    if held is None:
        return Record(infra_id=infra_id, spec=spec, version=version)
    return msgspec.structs.replace(held.copy(), spec=spec, version=version)
