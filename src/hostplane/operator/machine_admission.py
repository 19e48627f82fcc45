"""A cluster with machines becomes Ready only once its API server reaches their webhook.

As pods, that is a moment after the machine controller is ready, when its Service has come to lead to it.
"""

import asyncio

from hostplane.components.machine_settings import PROBE
from hostplane.kube.client import KubeError
from hostplane.kube.objects import is_true
from hostplane.operator import machinery
from hostplane.operator.context import Pass, Running, Step
from hostplane.runtimes.runtime import Health

_PATIENCE, _AGAIN = 2, 0.3  # seconds


class MachineAdmission(Step):
    async def after(self, current: Pass, running: Running) -> None:
        becoming_ready = running.settled and not is_true(current.resource, "Ready")
        if not (becoming_ready and running.tenant and current.cluster.record.spec.platform.has_machines):
            return
        problem = "it is not called"
        try:
            async with asyncio.timeout(_PATIENCE):
                await running.tenant.client.apply(PROBE, dry_run=True)
        except (KubeError, TimeoutError) as error:
            if "denied the request" in str(error):
                return
            problem = machinery.without_url(error) or "it does not answer"
        current.findings.wait_for(Health(False, "Starting", f"the webhook of Machines is not in place yet: {problem}"))
        current.waits.append(_AGAIN)
