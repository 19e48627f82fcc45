"""One try at installing or upgrading. Helm renders, runs hooks and applies; in between, we check and record."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from hostplane.errors import HostplaneError
from hostplane.extensions import helm_yaml, marks, records, revisions, shaping, usage, values
from hostplane.extensions.charts import Chart
from hostplane.extensions.failures import MissingKindsError
from hostplane.extensions.inputs import Inputs
from hostplane.extensions.marks import Ref
from hostplane.extensions.target import Target
from hostplane.extensions.upgrading import Upgrades
from hostplane.extensions.world import Installation
from hostplane.kube import kinds, waiting
from hostplane.kube.client import ApiError, ConflictError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig, is_deleting
from hostplane.kube.tasks import settle

_CRD_SECONDS = 30


class _NewKindsError(HostplaneError):
    """Helm looks up the cluster's kinds only once, so it must start again."""


class Attempt:
    """`rendered` is called once the chart is known to be valid."""

    def __init__(
        self,
        installation: Installation,
        target: Target,
        store: records.Records,
        inputs: Inputs,
        rendered: Callable[[], None],
    ) -> None:
        self._name, self._release = installation.name, installation.release
        self._target, self._store, self._inputs, self._rendered = target, store, inputs, rendered
        self._is_upgrade = False
        self._crds: list[Object] = []
        self._objects: list[Object] = []
        self._hooks: set[Ref] = set()
        self._released: set[Ref] = set()

    async def run(self, upgrades: Upgrades, chart: Chart) -> None:
        client = self._target.client
        given = values.merge(self._inputs.values, values.permitted(self._inputs.standard, chart.schema))
        await self._add_crds(await chart.crds(given))
        if previous := await revisions.settle(client, self._release):
            self._is_upgrade = True
            if not self._store.load(self._name).inputs:  # a release that came with the cluster's data
                inherited, _ = await self._placed(await asyncio.to_thread(helm_yaml.names, previous.manifest))
                await self._note(inherited)
            await previous.rewrite(client, "")
        try:
            try:
                await upgrades.run(client.config, self._release, chart.archive, given, self._review)
            except _NewKindsError:
                await upgrades.run(client.config, self._release, chart.archive, given, self._review)
        except HostplaneError:
            if previous:
                with suppress(HostplaneError):
                    await previous.rewrite(client, previous.manifest)
            raise
        record = records.Record(
            inputs=self._inputs.digest,
            packed=records.pack(self._objects),
            kept_right=tuple(Ref.of(obj) for obj in self._objects if not marks.is_fleeting(obj)),
            passing=tuple(sorted(self._hooks | {Ref.of(obj) for obj in self._objects if marks.is_fleeting(obj)})),
        )
        before = self._store.load(self._name)
        await self._store.save(self._name, record.leaving(before.inventory, {*before.spared, *self._released}))

    async def _add_crds(self, found: list[Object]) -> None:
        """Those of crds/ come first, as templates may ask for them. One that others have made is left to them."""
        placed, missing = await self._placed(found)
        if missing:
            raise MissingKindsError(missing)
        wanted = [self._release.stamp(obj) for obj in placed]
        live = await self._find(wanted)
        self._crds = [obj for obj in wanted if Ref.of(obj) not in live or self._release.owns(live[Ref.of(obj)])]
        await self._note(self._crds)
        await self._establish([obj for obj in self._crds if Ref.of(obj) not in live])

    async def _review(self, rendered: list[Object]) -> list[Object]:
        self._rendered()
        extra = [shaping.garden_kubeconfig()] if self._inputs.garden_kubeconfig else []
        tests = [obj for obj in rendered if marks.is_test(obj)]
        placed, missing = await self._placed([obj for obj in rendered if not marks.is_test(obj)] + extra)
        if absent := missing - shaping.defined_kinds(placed).keys():
            raise MissingKindsError(absent)
        self._released = {Ref.of(obj) for obj in placed if _is_named(obj) and marks.is_released(obj)}
        objects = [self._shaped(obj) for obj in placed if not marks.is_released(obj)]
        named = list(filter(_is_named, objects))
        live = await self._find(named)
        if foreign := [ref for ref, found in live.items() if not self._release.owns(found)]:
            raise HostplaneError(marks.refusal(foreign[0], live[foreign[0]]))
        given = [await self._update(obj, live[ref]) if (ref := _ref(obj)) in live else obj for obj in objects]
        changes = [obj for obj in given if obj and _is_named(obj) and not marks.hook_events(obj)]
        replaced = await self._rehearse(changes, live)

        namespace = await self._namespace(named)
        self._hooks = {Ref.of(obj) for obj in named if marks.hook_events(obj)}
        self._objects = [*namespace, *self._crds, *(obj for obj in named if not marks.hook_events(obj))]
        await self._note(self._objects, self._hooks)
        await settle(map(self._target.apply, namespace))
        await settle(map(self._supply, shaping.priority_classes(objects)))
        await self._establish(self._crds + [obj for obj in changes if missing and Ref.of(obj).is_crd])
        if missing:
            raise _NewKindsError("the chart's own CRDs are not served yet")
        await settle(map(self._target.delete, replaced))
        return [*filter(None, given), *tests]

    async def _placed(self, objects: list[Object]) -> tuple[list[Object], set[tuple[str, str]]]:
        """The objects, each in its namespace, and the kinds among them that are not served."""
        pairs = [(obj["apiVersion"], obj["kind"]) for obj in objects]
        served = await self._target.served(pairs)
        namespaced = shaping.defined_kinds(objects) | {pair: kind.namespaced for pair, kind in served.items()}
        spaces = (self._release.namespace if namespaced.get(pair) else "" for pair in pairs)
        return list(map(shaping.as_stored, objects, spaces)), set(pairs) - served.keys()

    def _shaped(self, obj: Object) -> Object:
        if not self._target.hosted and obj["metadata"].get("namespace") == self._release.namespace:
            shaping.add_seed_settings(obj, kubeconfig=self._inputs.garden_kubeconfig)
        return self._release.stamp(obj)

    async def _find(self, objects: list[Object]) -> dict[Ref, Object]:
        refs = list(map(Ref.of, objects))
        return {ref: live for ref, live in zip(refs, await settle(map(self._target.find, refs)), strict=True) if live}

    async def _update(self, wanted: Object, live: Object) -> Object | None:
        return None if marks.has(wanted, "ignore") else await self._target.preserving(wanted, live)

    async def _rehearse(self, changes: list[Object], live: dict[Ref, Object]) -> list[Object]:
        """Fail before an upgrade has changed anything. Returns the live objects that can only be replaced."""
        own_kinds = shaping.defined_kinds(self._crds + changes)  # their schemas are about to change

        async def rehearse(obj: Object) -> Object | None:
            found = live.get(Ref.of(obj))
            try:
                await self._target.apply(obj, dry_run=True)
            except ApiError as error:
                if found and error.status == 422 and marks.is_replaceable(obj, found):
                    return found
                if error.is_refusal:  # any other may be for lack of something that Helm makes first
                    raise
            return None

        # Secrets are always tried, as Helm would quote the values of one that is refused.
        risky = (obj for obj in changes if self._is_upgrade or obj["kind"] == kinds.SECRET.name)
        tried = (obj for obj in risky if (obj["apiVersion"], obj["kind"]) not in own_kinds)
        return list(filter(None, await settle(map(rehearse, tried))))

    async def _namespace(self, objects: list[Object]) -> list[Object]:
        """The release's namespace, unless somebody else has made it. The chart may bring its own manifest for it."""
        name = self._release.namespace
        wanted = kinds.NAMESPACE.new(name, metadata={"labels": self._inputs.namespace_labels})
        live = await self._target.find(Ref.of(wanted))
        if live and is_deleting(live):
            raise HostplaneError(f"the namespace {name} is still being deleted")
        if live and not self._release.owns(live):
            return []
        return [next((obj for obj in objects if Ref.of(obj) == Ref.of(wanted)), self._release.stamp(wanted))]

    async def _note(self, objects: list[Object], hooks: Iterable[Ref] = ()) -> None:
        record = self._store.load(self._name)
        record = replace(record, passing=tuple(sorted({*record.passing, *hooks})))
        await self._store.save(self._name, record.leaving({*record.strays, *map(Ref.of, objects)}))

    async def _supply(self, shared: Object) -> None:
        with suppress(ConflictError):
            await self._target.client.create(shared)

    async def _establish(self, objects: list[Object]) -> None:
        await settle(map(self._target.apply, objects))
        names = [ref.name for ref in map(Ref.of, objects) if ref.is_crd]
        try:
            async with asyncio.timeout(_CRD_SECONDS):
                await settle(waiting.until(self._target.client, kinds.CRD, each, holds=usage.kind_of) for each in names)
        except TimeoutError:
            raise HostplaneError(
                f"not all of these CRDs are served after {_CRD_SECONDS}s: {', '.join(names)}"
            ) from None


def _is_named(obj: Object) -> bool:
    """One with only a generateName cannot be found again, and is left to Helm."""
    return bool(dig(obj, "metadata", "name"))


def _ref(obj: Object) -> Ref:
    return Ref.of(obj) if _is_named(obj) else Ref("", "", "", "")
