"""Deleting a cluster whose `spec.ttl` has passed."""

import time
from datetime import datetime

from hostplane import durations
from hostplane.api.cluster import HCP
from hostplane.kube.objects import Key, dig
from hostplane.operator.context import Pass, Step


class Expiry(Step):
    async def before(self, current: Pass) -> None:
        metadata, ttl = current.resource["metadata"], dig(current.resource, "spec", "ttl")
        if ttl is None or durations.parse(ttl) < 1:  # which is refused, and must not delete the cluster
            return
        left = datetime.fromisoformat(metadata["creationTimestamp"]).timestamp() + durations.parse(ttl) - time.time()
        if left > 0:
            current.waits.append(left)
            return
        self.context.events.normal(current.resource, "Expired", f"deleting it, as its ttl of {ttl} has passed")
        key, unchanged = Key.of(current.resource), {"resourceVersion": metadata["resourceVersion"]}
        await self.context.client.delete(HCP, key.name, key.namespace, preconditions=unchanged)
