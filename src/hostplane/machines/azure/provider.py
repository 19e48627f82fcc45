"""The Azure provider. Each resource is read by its name, so a Machine costs the same however many others there are."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, TypeVar

import msgspec

from hostplane.api.machines import Address, ProviderConfig
from hostplane.azure.client import ArmClient, Resource
from hostplane.azure.errors import ArmError
from hostplane.azure.ids import ResourceId
from hostplane.components.azure_cloud import Network
from hostplane.errors import HostplaneError, InputError
from hostplane.kube.objects import dig
from hostplane.kube.tasks import settle
from hostplane.machines.azure import boot, checks, resources, user_data, writing
from hostplane.machines.azure.outbound import Outbound
from hostplane.machines.azure.resources import FAMILIES, Place, Size
from hostplane.machines.azure.sessions import Session, Sessions
from hostplane.machines.azure.spec import CREDENTIALS, DEFAULT_SIZE, Resolver, Spec
from hostplane.machines.kubelet import Join
from hostplane.machines.provider import Context, Instance, Machine, Provider, TerminalError

T = TypeVar("T")

_ADMISSION_SECONDS = 8


class _Checked(NamedTuple):
    size: Size
    families: tuple[str, ...]
    needs_way_out: bool
    bridge: bool


class _PassingError(HostplaneError):
    """Azure could not answer now."""


class _DeniedError(_PassingError):
    """Azure refuses the credentials."""


@asynccontextmanager
async def open_provider(context: Context) -> AsyncIterator[Provider]:
    sessions = Sessions(context.folder)
    try:
        yield AzureProvider(context, sessions)
    finally:
        await sessions.close()


class AzureProvider:
    def __init__(self, context: Context, sessions: Sessions) -> None:
        self._context, self._sessions, self._outbound = context, sessions, Outbound()

    async def admit(self, config: ProviderConfig, kubelet_version: str) -> ProviderConfig:
        """An outage at Azure refuses nothing: `create` checks again."""
        config = msgspec.structs.replace(
            config,
            operating_system=config.operating_system or user_data.DEFAULT_SYSTEM,
            cloud_provider_spec={"vmSize": DEFAULT_SIZE} | config.cloud_provider_spec,
        )
        try:
            with suppress(TimeoutError, _PassingError):
                async with asyncio.timeout(_ADMISSION_SECONDS), self._signed_in(config) as (session, spec):
                    await self._check(session, config, spec)
        except TerminalError as error:
            raise InputError(str(error)) from None
        return config

    async def find(self, machine: Machine) -> Instance | None:
        async def look(arm: ArmClient, place: Place) -> Instance | None:
            vm = await arm.find(place.vm)
            if vm is None or not place.owns(vm) or writing.state(vm) in ("Creating", "Deleting"):
                return None
            if writing.state(vm) == "Failed" and not machine.spec.provider_id:
                return None  # one that has run, and then failed some update, is not lost
            return await _instance(arm, place, await arm.get(place.nic))

        return await self._with_existing(machine, look)

    async def create(self, machine: Machine, join: Join) -> Instance:
        config, settings = machine.config, self._context.settings
        async with self._signed_in(config) as (session, spec):
            checked, place = await self._check(session, config, spec), self._place(session, machine)
            files = boot.files(join, place.provider_id, settings.registry, settings.pod_cidrs if checked.bridge else ())
            admin, data = user_data.ADMINS[config.operating_system], user_data.render(config, files)
            arm = await session.arm()
            nic = await self._make_network(arm, place, spec, checked)
            vm = resources.vm(place, spec, checked.size, admin, user_data.unusable_ssh_key(), data)
            await writing.make(arm, place.vm, vm, place.owns)
            return await _instance(arm, place, nic)

    async def delete(self, machine: Machine) -> None:
        async def remove(arm: ArmClient, place: Place) -> None:
            await writing.remove(arm, place.vm, place.owns)
            # Disks go with their VM, unless it failed to come up or someone detached them.
            disks = (writing.remove(arm, place.disk(role), bool) for role in ("os", "data"))
            await settle([writing.remove(arm, place.nic, place.owns), *disks])
            addresses = (writing.remove(arm, place.public_ip(family), place.owns) for family in FAMILIES)
            await settle([self._outbound.release(arm, place), *addresses])

        await self._with_existing(machine, remove)

    async def run(self, machines: Callable[[], list[Machine]]) -> None:
        await asyncio.Event().wait()

    async def _check(self, session: Session, config: ProviderConfig, spec: Spec) -> _Checked:
        settings, cloud, network = self._context.settings, session.cloud, Network.load(self._context.folder)
        user_data.check(config, spec)
        families = checks.families(config, settings)
        checks.refuse(*checks.spec_problems(spec, cloud))
        checks.endpoint(settings.server, exposed=network.exposed)
        size, subnet = await session.size(spec.vm_size), await session.subnet(resources.subnet_id(spec, cloud))
        checks.refuse(*checks.size_problems(spec, size), *checks.subnet_problems(subnet, families, cloud, network))
        return _Checked(size, families, not spec.assign_public_ip and not subnet.has_way_out, network.bridge)

    async def _make_network(self, arm: ArmClient, place: Place, spec: Spec, checked: _Checked) -> Resource:
        async def make_address(family: str) -> None:
            wanted = resources.public_ip(place.cloud.location, place.tags, family) | place.zones(spec)
            await writing.make(arm, place.public_ip(family), wanted, place.owns)

        await settle(map(make_address, checked.families if spec.assign_public_ip else ()))
        async with self._outbound.pools(arm, place, checked.families if checked.needs_way_out else ()) as pools:
            return await writing.make(arm, place.nic, resources.nic(place, spec, checked.families, pools), place.owns)

    def _place(self, session: Session, machine: Machine) -> Place:
        return Place(session.cloud, self._context.settings.infra_id, machine.uid, machine.name)

    async def _with_existing(self, machine: Machine, act: Callable[[ArmClient, Place], Awaitable[T]]) -> T:
        """A Machine cannot change, so the cluster's credentials stand in once its own have expired."""

        async def attempt(config: ProviderConfig) -> T:
            async with self._signed_in(config, existing=True) as (session, _):
                return await act(await session.arm(), self._place(session, machine))

        try:
            return await attempt(machine.config)
        except _DeniedError:
            if not machine.config.cloud_provider_spec.get("clientID"):
                raise
        return await attempt(msgspec.structs.replace(machine.config, cloud_provider_spec={}))

    @asynccontextmanager
    async def _signed_in(
        self, config: ProviderConfig, *, existing: bool = False
    ) -> AsyncIterator[tuple[Session, Spec]]:
        """For what is `existing`, only credentials count, and the cluster's stand in for a Secret that has gone."""
        resolver, given = Resolver(self._context.client), config.cloud_provider_spec
        try:
            try:
                spec = await resolver.resolve({k: v for k, v in given.items() if k in CREDENTIALS or not existing})
            except InputError:
                if not existing:
                    raise
                spec = Spec()
            async with self._sessions.use(spec) as session:
                yield session, spec
        except ArmError as error:
            # A refusal to delete, such as of a NIC that is still reserved, often ends by itself.
            lasting = (error.invalid or error.denied) and not existing
            passing = _DeniedError if error.denied else _PassingError
            raise (TerminalError if lasting else passing)(resolver.hide(error)) from None
        except (InputError, TerminalError) as error:
            raise type(error)(resolver.hide(error)) from None


async def _instance(arm: ArmClient, place: Place, nic: Resource) -> Instance:
    addresses = []
    for configuration in nic["properties"]["ipConfigurations"]:
        addresses.append(Address("InternalIP", configuration["properties"]["privateIPAddress"]))
        if public := dig(configuration, "properties", "publicIPAddress", "id"):
            held = await arm.get(ResourceId.parse(public))
            addresses.append(Address("ExternalIP", held["properties"]["ipAddress"]))
    return Instance(place.provider_id, addresses)
