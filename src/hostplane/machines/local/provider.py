"""`cloudProvider: local`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from hostplane.api.machines import Address, ProviderConfig
from hostplane.api.model import write
from hostplane.components.local_settings import PROVIDER_FILE, ProviderSettings
from hostplane.errors import HostplaneError, InputError
from hostplane.machines.kubelet import Join
from hostplane.machines.local.protocol import NetworkClient, Order
from hostplane.machines.provider import Context, Instance, Machine, Provider

log = logging.getLogger(__name__)

# Published manifests name an operating system, which cannot matter here. Ignoring any other field would mislead.
_ACCEPTED = {"cloudProvider", "operatingSystem", "operatingSystemSpec"}
_SWEEP_SECONDS = 30


class LocalProvider:
    def __init__(self, network: NetworkClient) -> None:
        self._network = network

    async def admit(self, config: ProviderConfig, kubelet_version: str) -> ProviderConfig:
        if unused := sorted(name for name, value in write(config).items() if value and name not in _ACCEPTED):
            raise InputError(f"providerSpec.value: a local machine has no use for {', '.join(unused)}")
        return config

    async def find(self, machine: Machine) -> Instance | None:
        if not machine.spec.provider_id:
            return None  # it may exist and fail to boot, and only `create` says why
        address = (await self._network.addresses()).get(machine.uid)
        return _instance(machine, address) if address else None

    async def create(self, machine: Machine, join: Join) -> Instance:
        order = Order(
            name=machine.name,
            version=join.kubelet_version,
            kubeconfig=join.bootstrap_kubeconfig(),
            ca=join.ca,
            configuration=join.configuration(_provider_id(machine)),
            flags=join.flags(),
        )
        return _instance(machine, await self._network.create(machine.uid, order))

    async def delete(self, machine: Machine) -> None:
        await self._network.delete(machine.uid)

    async def run(self, machines: Callable[[], list[Machine]]) -> None:
        """Remove what has no Machine, as after a finalizer was taken off by hand."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                running = await self._network.addresses()  # first, so that a Machine made meanwhile is seen too
                for uid in running.keys() - {machine.uid for machine in machines()}:
                    await self._network.delete(uid)
            except HostplaneError as error:
                log.warning("cannot look for leftover machines: %s", error)


@asynccontextmanager
async def open_provider(context: Context) -> AsyncIterator[Provider]:
    settings = msgspec.json.decode((context.folder / PROVIDER_FILE).read_bytes(), type=ProviderSettings)
    yield LocalProvider(NetworkClient(Path(settings.network)))


def _provider_id(machine: Machine) -> str:
    return f"local://{machine.uid}"


def _instance(machine: Machine, address: str) -> Instance:
    addresses = [Address(type="InternalIP", address=address), Address(type="Hostname", address=machine.name)]
    return Instance(_provider_id(machine), addresses)
