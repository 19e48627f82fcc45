"""Saying why Azure does not let a cluster in. Its cloud-controller-manager tells, in an event."""

import asyncio
from contextlib import suppress

from hostplane.components import cloud_manager
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.objects import Key
from hostplane.operator import leftovers
from hostplane.operator.context import Pass, Running, Step

_PATIENCE, _AGAIN = 2, 3  # seconds


class CloudAccess(Step):
    async def after(self, current: Pass, running: Running) -> None:
        if not (current.cluster.record.spec.platform.azure and running.tenant):
            return
        if running.health[cloud_manager.NAME].reason != "Starting":
            return
        current.waits.append(_AGAIN)
        lease = Key("kube-system", cloud_manager.NAME)
        with suppress(HostplaneError, TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                if warning := await leftovers.latest_warning(running.tenant.client, kinds.LEASE, lease):
                    current.findings.block("CloudUnavailable", f"{cloud_manager.NAME}: {warning}")
