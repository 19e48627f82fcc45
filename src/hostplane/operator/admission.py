"""Taking a new spec into a cluster's record. `diff` does the same, to tell what would happen."""

import msgspec

from hostplane.api import validation, versions
from hostplane.api.cluster import Spec
from hostplane.components.progress import Upgrade
from hostplane.components.record import Record


def accept(held: Record | None, spec: Spec, infra_id: str, preferred: tuple[str, ...] = ()) -> Record:
    """The record with `spec` in force, or an InputError. `held` is not changed."""
    if held is None:
        rotated = {"certificates": spec.rotation.certificates, "authorities": spec.rotation.authorities}
        return Record(infra_id=infra_id, spec=spec, version=validation.check(spec, "", preferred), rotated=rotated)
    return msgspec.structs.replace(held.copy(), spec=spec, upgrade=_upgrade(held, spec, preferred))


def _upgrade(held: Record, spec: Spec, preferred: tuple[str, ...]) -> Upgrade | None:
    upgrade = held.upgrade
    if upgrade is None or not upgrade.has_begun:
        target = validation.check(spec, held.version, preferred)
        step = upgrade.step if upgrade and upgrade.target == target else "workers"
        return Upgrade(target, step) if target != held.version else None
    # A patch that does not start can be swapped for another of its minor. A further minor waits for its turn.
    lowest = max(held.version, f"{versions.minor(upgrade.target)}.0", key=versions.numbers)
    target = versions.resolve(spec.version or "", upgrade.target, preferred)
    validation.check(msgspec.structs.replace(spec, version=target), lowest)
    return Upgrade(target if versions.minor(target) == versions.minor(lowest) else upgrade.target, upgrade.step)
