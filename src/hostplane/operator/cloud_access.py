"""Saying why Azure does not let a cluster in. Its cloud-controller-manager tells, in an event."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime

from hostplane.components import cloud_manager
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, condition
from hostplane.operator import leftovers
from hostplane.operator.context import Pass, Running, Step
from hostplane.operator.status import condition_type
from hostplane.runtimes.runtime import Health

_PATIENCE, _AGAIN, _GRACE = 2, 3, 15  # seconds
_CONDITION = condition_type(cloud_manager.NAME)


class CloudAccess(Step):
    """A cluster stays usable while Azure is not, so that shows in the component's condition and holds up nothing."""

    async def after(self, current: Pass, running: Running) -> None:
        if not (current.cluster.record.spec.platform.azure and running.tenant):
            return
        if running.health[cloud_manager.NAME].reason != "Starting":
            return
        current.waits.append(_AGAIN)
        warning = None
        with suppress(HostplaneError, TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                lease = Key("kube-system", cloud_manager.NAME)
                warning = await leftovers.latest_warning(running.tenant.client, kinds.LEASE, lease)
        if warning or _is_overdue(condition(current.resource, _CONDITION)):
            del running.health[cloud_manager.NAME]
            message = f"{cloud_manager.NAME}: {warning or 'Azure has not answered yet'}"
            current.findings.conditions[_CONDITION] = Health(False, "CloudUnavailable", message)


def _is_overdue(before: Object) -> bool:
    if before.get("status") != "False":
        return False
    return time.time() - datetime.fromisoformat(before["lastTransitionTime"]).timestamp() > _GRACE
