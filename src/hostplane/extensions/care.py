"""The quick queue's pass over one installation: undo drift, judge its health, and write its status."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from hostplane.errors import HostplaneError
from hostplane.extensions import conditions
from hostplane.extensions.conditions import Verdicts
from hostplane.extensions.failures import Verdict
from hostplane.extensions.marks import Ref
from hostplane.extensions.records import Record
from hostplane.extensions.repair import Repairs
from hostplane.extensions.target import Target, result, summary
from hostplane.extensions.usage import Search
from hostplane.extensions.world import Installation, World
from hostplane.kube.client import NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import is_deleting
from hostplane.kube.tasks import settle

_PERIOD = 30  # a watch that breaks says nothing. While all is well, this pass sends no request
_UNWATCHED = "not listed yet"  # what a cache says between its first list and its first watch
_GRACE = 10  # a restart of the operator or of an API server is not worth a report


@dataclass
class _Ward:
    """What is remembered of one installation, for as long as its cluster's connection lasts."""

    target: Target
    extension: str
    repairs: Repairs | None = None
    searches: dict[Search, asyncio.Task[None]] = field(default_factory=dict)
    users: dict[Search, Ref | None] = field(default_factory=dict)

    def release(self) -> None:
        self.target.watch(self.extension, ())
        for task in self.searches.values():
            task.cancel()


class Care:
    def __init__(self, world: World) -> None:
        self._world = world
        self._wards: dict[str, _Ward] = {}
        self._away_since: dict[str, float] = {}

    async def reconcile(self, name: str) -> float | None:
        installation = self._world.installation(name)
        target = installation and self._world.target(installation.cluster_id)
        if name in self._wards and self._wards[name].target is not target:
            self._wards.pop(name).release()
        if installation and not target:
            return await self._report_away(installation)
        self._away_since.pop(name, None)
        if not (installation and target):
            return None
        ward = self._wards.setdefault(name, _Ward(target, installation.release.name))
        return await result(target.start(self._tend(installation, ward)))

    async def _report_away(self, installation: Installation) -> float | None:
        since = self._away_since.setdefault(installation.name, time.monotonic())
        patience = since + _GRACE - time.monotonic()
        await self._report(installation, conditions.away(installation.resource) if patience <= 0 else {}, 0)
        return patience if patience > 0 else None

    async def _tend(self, installation: Installation, ward: _Ward) -> float:
        progress, record = installation.progress, self._world.records.load(installation.name)
        # The installer may move on while we look, and what it then says would not be about this record.
        told, pause = replace(progress), 0.0
        verdicts: Verdicts = {"Valid": told.valid, "Required": self._required(installation, ward, record)}
        try:
            seen = await self._look(ward, record)
        except HostplaneError as error:
            blind = Verdict(None, "SeedReadError", str(error))
            await self._report(installation, verdicts | {"Healthy": blind, "Progressing": blind}, 0)
            raise
        if ward.repairs is None or ward.repairs.inputs != record.inputs:
            ward.repairs = Repairs(installation.release, record.inputs)
        current = not progress.writing.locked() and self._world.records.load(installation.name) == record
        if (suspects := ward.repairs.suspects(seen)) and current and not (pause := ward.repairs.pause()):
            async with progress.writing:
                seen |= await ward.repairs.mend(ward.target, record, suspects)
        failures, deleting = ward.repairs.failures if suspects else [], is_deleting(installation.resource)
        verdicts["Installed"] = conditions.installed(told, failures, recorded=bool(record.inputs), deleting=deleting)
        await self._report(installation, verdicts | conditions.health(seen if record.inputs else None), told.generation)
        if failures and not pause:
            raise HostplaneError(failures[0])
        return pause or _PERIOD

    async def _look(self, ward: _Ward, record: Record) -> dict[Ref, Object | None]:
        """A summary of each object, from the watches."""
        served = await ward.target.served(ref[:2] for ref in record.kept_right)
        caches = ward.target.watch(ward.extension, served.values())
        seen: dict[Ref, Object | None] = dict.fromkeys(record.kept_right)
        for pair, kind in served.items():
            cache, refs = caches[kind], [ref for ref in seen if ref[:2] == pair]
            with suppress(HostplaneError):
                await cache.ready()
            if cache.synced.is_set() and cache.problem in (None, _UNWATCHED):
                seen |= {ref: cache.get(ref.name, ref.namespace) for ref in refs}
            else:  # past its cap, or its CRD is gone
                found = await settle(map(ward.target.find, refs))
                seen |= {ref: summary(live) for ref, live in zip(refs, found, strict=True) if live}
        return seen

    def _required(self, installation: Installation, ward: _Ward, record: Record) -> Verdict | None:
        def found(search: Search, user: Ref | None) -> None:
            if search in ward.searches and ward.users.get(search, search) != user:
                ward.users[search] = user
                self._world.wake_care(ward.extension, installation.cluster_id)
                if user is None:
                    self._world.wake_installer(installation.name)

        wanted = set(self._world.searches(installation, ward.target, record))
        for search in ward.searches.keys() - wanted:
            ward.searches.pop(search).cancel()
            ward.users.pop(search, None)
        for search in wanted - ward.searches.keys():
            ward.searches[search] = ward.target.start(search.follow(partial(found, search)))
        return conditions.required(ward.users.values(), complete=len(ward.users) == len(wanted))

    async def _report(self, installation: Installation, verdicts: Verdicts, generation: int) -> None:
        cache = self._world.registry.installations
        latest = cache.get(installation.name)
        if latest is None or latest["metadata"]["uid"] != installation.resource["metadata"]["uid"]:
            return
        if (status := conditions.next_status(latest, verdicts, generation)) != latest.get("status"):
            with suppress(NotFoundError):
                cache.remember(await self._world.client.replace(latest | {"status": status}, "status"))
