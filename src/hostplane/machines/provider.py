"""What the machine controller asks of a place that makes machines."""

import pkgutil
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hostplane.api.machines import Address, MachineSpec, ProviderConfig
from hostplane.components.machine_settings import Settings
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.client import Client
from hostplane.machines.kubelet import Join

# Each takes a `Context` and gives a `Provider` to `async with`. Only the chosen one is imported.
PROVIDERS = {
    "azure": "hostplane.machines.azure.provider:open_provider",
    "local": "hostplane.machines.local.provider:open_provider",
}


class TerminalError(HostplaneError):
    """A failure that waiting will not mend. From `create` or `delete`, it sets errorReason and is seldom retried.

    Any other HostplaneError is shown in the Machine's Ready condition, and retried soon.
    """


@dataclass(frozen=True)
class Machine:
    uid: str
    """Tag or name all that is made for a Machine with this: names come back, and a uid never does."""
    namespace: str
    name: str
    """Of the Node and the host. It has at most 63 characters, and no other Machine of the cluster holds it."""
    spec: MachineSpec

    @property
    def config(self) -> ProviderConfig:
        return self.spec.provider_spec.value


@dataclass(frozen=True)
class Instance:
    provider_id: str
    """The Node's spec.providerID, by which it is recognised."""
    addresses: Sequence[Address]
    """With the Node's name, all that its kubelet may get a serving certificate for."""


@dataclass(frozen=True)
class Context:
    folder: Path
    """Holds the provider's `machine_files`, which may be replaced at any time."""
    client: Client
    """The hosted cluster, as the user machine-controller."""
    data: Path
    settings: Settings
    wake: Callable[[str], None]
    """Has the Machine with this uid looked at again."""


class Provider(Protocol):
    """Calls for different Machines overlap, by the hundred. Calls for one Machine never do."""

    async def admit(self, config: ProviderConfig, kubelet_version: str) -> ProviderConfig:
        """`config` with its defaults, or an InputError that names the field. Within 20 s, and with no side effects.

        It runs for every Machine of a set, so remember what is costly. Admitting its own result must change nothing.
        """

    async def find(self, machine: Machine) -> Instance | None:
        """None if the instance is missing or half made. For a Machine that had one, None means that it is lost.

        Asked before `create`, after `wake`, and now and then while the Node is missing or not Ready.
        """

    async def create(self, machine: Machine, join: Join) -> Instance:
        """Make what is missing, and wait for it. After a failure or a crash it is called again, with the same token."""

    async def delete(self, machine: Machine) -> None:
        """Return once nothing of the Machine is left, however little was made. After a failure it is called again."""

    async def run(self, machines: Callable[[], list[Machine]]) -> None:
        """Background work, in the leader only, until cancelled. `machines` gives all that exist, from the start."""


def open_provider(context: Context) -> AbstractAsyncContextManager[Provider]:
    name = context.settings.provider
    if name not in PROVIDERS:
        raise InputError(f"there is no provider {name!r}; choose from {', '.join(PROVIDERS)}")
    opened: AbstractAsyncContextManager[Provider] = pkgutil.resolve_name(PROVIDERS[name])(context)
    return opened
