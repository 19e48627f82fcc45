"""The Lease by which AKS and a cloud-controller-manager keep out of each other's changes to load balancers."""

import asyncio
import logging
from datetime import UTC, datetime

from hostplane.cloud.connection import AGENT
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key

log = logging.getLogger(__name__)

_LEASE = Key("kube-system", "aks-managed-resource-locker")
_SECONDS = 900


class ResourceLock:
    """Taken at a batch's first write, so that a batch with nothing to do costs no write to Kubernetes either."""

    def __init__(self, kube: Client) -> None:
        self._kube = kube
        self._held: Object | None = None
        self._taking = asyncio.Lock()

    async def take(self) -> None:
        async with self._taking:
            if self._held:
                return
            lease = await self._kube.find(kinds.LEASE, _LEASE.name, _LEASE.namespace)
            spec, now = (lease or {}).get("spec", {}), datetime.now(UTC)
            holder, renewed = spec.get("holderIdentity") or AGENT, spec.get("renewTime")
            age = (now - datetime.fromisoformat(renewed)).total_seconds() if renewed else float("inf")
            if holder.lower() != AGENT and age < spec.get("leaseDurationSeconds", _SECONDS):
                raise HostplaneError(f"{holder} holds the Lease {_LEASE}, so load balancers cannot be changed now")
            times = dict.fromkeys(("acquireTime", "renewTime"), f"{now:%Y-%m-%dT%H:%M:%S.%fZ}")
            spec = spec | times | {"holderIdentity": AGENT, "leaseDurationSeconds": _SECONDS}
            if lease:
                self._held = await self._kube.replace(lease | {"spec": spec})
            else:
                self._held = await self._kube.create(kinds.LEASE.new(_LEASE.name, _LEASE.namespace, spec=spec))

    async def release(self) -> None:
        if lease := self._held:
            self._held = None
            lease["metadata"].setdefault("annotations", {})[f"{_LEASE.name}-previous-holder"] = AGENT
            try:
                async with asyncio.timeout(5):
                    await self._kube.replace(lease | {"spec": lease["spec"] | {"holderIdentity": ""}})
            except (HostplaneError, TimeoutError) as error:
                log.warning("cannot release the Lease %s: %s", _LEASE, error)
