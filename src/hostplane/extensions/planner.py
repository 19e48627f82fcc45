"""Making the installations that are wanted exist, and no others."""

from collections.abc import Awaitable, Iterator

from hostplane.api import extension_charts, extensions
from hostplane.api.extension_charts import GROUP
from hostplane.api.extension_seed import SEED_NAME
from hostplane.api.extensions import INSTALLATION, REGISTRATION_LABEL
from hostplane.extensions import placement
from hostplane.extensions.placement import Cluster
from hostplane.extensions.world import FINALIZER, World
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting, is_true, labels
from hostplane.kube.tasks import settle

_REGISTRATION_FINALIZER = f"{GROUP}/controllerregistration"
_DEPLOYMENT_FINALIZER = f"{GROUP}/controllerdeployment"


class Planner:
    def __init__(self, world: World) -> None:
        self._world, self._registry = world, world.registry

    async def reconcile(self) -> None:
        await settle(self._finalizers())
        wanted = {Key.of(each).name: each for each in self._wanted()}
        unwanted = [each for each in self._installations() if Key.of(each).name not in wanted and not is_deleting(each)]
        deletions = (self._world.client.delete(INSTALLATION, Key.of(each).name) for each in unwanted)
        await settle([*deletions, *map(self._keep, wanted.values())])

    def _installations(self) -> list[Object]:
        return [each for each in self._registry.installations.values() if each["spec"]["seedRef"]["name"] == SEED_NAME]

    def _finalizers(self) -> Iterator[Awaitable[None]]:
        installed = {each["spec"]["registrationRef"]["name"] for each in self._installations()}
        registered = set(map(extensions.deployment_name, self._registry.registrations.values()))
        for each in self._registry.registrations.values():
            needed = not is_deleting(each) or Key.of(each).name in installed
            yield self._hold(self._registry.registrations, each, _REGISTRATION_FINALIZER, needed=needed)
        for each in self._registry.deployments.values():
            needed = Key.of(each).name in registered
            yield self._hold(self._registry.deployments, each, _DEPLOYMENT_FINALIZER, needed=needed)

    async def _hold(self, cache: Informer, obj: Object, finalizer: str, *, needed: bool) -> None:
        if not is_deleting(obj):
            cache.remember(await self._world.client.set_finalizer(obj, finalizer, present=needed))
        elif not needed:
            await self._world.client.set_finalizer(obj, finalizer, present=False)

    def _wanted(self) -> Iterator[Object]:
        seed, clusters = self._world.seeds.get(SEED_NAME), list(self._world.clusters.values())
        in_use = {Key.of(each).name for each in self._installations() if is_true(each, "Required")}
        for registration in self._registry.registrations.values():
            for cluster in placement.places(registration, labels(seed) if seed else {}, clusters, in_use):
                yield self._describe(registration, seed, cluster)

    def _describe(self, registration: Object, seed: Object | None, cluster: Cluster | None) -> Object:
        name, chart = Key.of(registration).name, extensions.deployment_name(registration)
        deployment = self._registry.deployments.get(chart)
        spec = {"registrationRef": _ref(name, registration), "seedRef": _ref(SEED_NAME, seed)}
        if chart:
            spec["deploymentRef"] = _ref(chart, deployment)
        if cluster:
            spec["clusterRef"] = cluster.key._asdict() | {"id": cluster.id}
        ours = chart and extension_charts.is_helm(deployment or {})
        metadata = {"labels": {REGISTRATION_LABEL: name}, "finalizers": [FINALIZER] if ours else []}
        own_name = placement.installation_name(name, cluster.id if cluster else "")
        return INSTALLATION.new(own_name, metadata=metadata, spec=spec)

    async def _keep(self, wanted: Object) -> None:
        """One that is still being deleted is made anew once it has gone."""
        cache, client = self._registry.installations, self._world.client
        live = cache.get(Key.of(wanted).name)
        if live is None:
            if self._is_held(wanted["spec"]["registrationRef"]["name"]):
                cache.remember(await client.create(wanted))
        elif not is_deleting(live):
            if live["spec"] != wanted["spec"]:
                live = cache.remember(await client.replace(live | {"spec": wanted["spec"]}))
            if wanted["metadata"]["finalizers"]:
                cache.remember(await client.set_finalizer(live, FINALIZER, present=True))

    def _is_held(self, registration: str) -> bool:
        """One that came in the middle of this pass gets its finalizer in the next, and only then an installation."""
        found = self._registry.registrations.get(registration)
        return _REGISTRATION_FINALIZER in dig(found, "metadata", "finalizers", default=[])


def _ref(name: str, source: Object | None) -> Object:
    return {"name": name} | ({"resourceVersion": source["metadata"]["resourceVersion"]} if source else {})
