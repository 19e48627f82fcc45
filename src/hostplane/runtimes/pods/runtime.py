"""The pod runtime."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from yarl import URL

from hostplane.api.cluster import Spec
from hostplane.components.component import API_SERVER
from hostplane.components.site import Address, Site
from hostplane.components.workload import Workload
from hostplane.kube import kinds
from hostplane.kube.applier import Applier, digest
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_deleting, is_true, labels
from hostplane.kube.tasks import run_all, settle
from hostplane.runtimes.pods import exposure, health, isolation, manifests, names, reloading, template
from hostplane.runtimes.pods.doorways import Doorways
from hostplane.runtimes.pods.entrances import Entrances
from hostplane.runtimes.pods.members import Replica, delete_exactly
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import READY, STOPPED, BlockedError, Health, Hosted, Leeway, id_of

_SHARED = "shared"  # the owner of what all clusters use


class PodRuntime:
    def __init__(self, client: Client, settings: Settings, *, in_cluster: bool) -> None:
        self.on_change: Callable[[str], None] = lambda _: None
        self.leeway = Leeway(settings.backups, any_folder=False, may_call=partial(isolation.is_open, settings))
        self.applier = Applier(client, manifests.KINDS)
        """The operator shares it, and runs it."""
        self._client, self._settings, self._in_cluster = client, settings, in_cluster
        self._shared, self._shared_lock = Applier(client, [kinds.PRIORITY_CLASS], only=_SHARED), asyncio.Lock()
        self._shared.on_drift = lambda _: self._wake_all()
        self._entrances = Entrances(client, self.applier, self._wake_all)
        self._doorways = Doorways(client, lambda cluster_id: self.on_change(cluster_id))
        self.doors = self._doorways.doors
        self._pods = Informer(client, kinds.POD, labels=names.CLUSTER, slim=health.slim_pod, period=120)
        self._claims = Informer(client, kinds.VOLUME_CLAIM, labels=names.CLUSTER, slim=health.slim_claim, period=120)
        self._pods_of, self._claims_of = self._pods.index(_workload_key), self._claims.index(_workload_key)
        for informer in (self._pods, self._claims):
            informer.on_touch(lambda obj: self.on_change(labels(obj)[names.CLUSTER]))
        self._informers = [self._pods, self._claims, self._entrances.nodes, self._doorways.slices]
        self._served: dict[str, str] = {}
        """For every cluster, a digest of the certificate that its API server was last seen to use."""

    async def run(self) -> None:
        await run_all(self._shared.run(), *(each.run() for each in self._informers))

    def problems(self) -> list[str | None]:
        return [self._shared.problem, *(each.problem for each in self._informers)]

    def check(self, spec: Spec) -> None:
        self._settings.check(spec)

    def preferred_versions(self) -> tuple[str, ...]:
        return ()

    async def site(self, cluster: Hosted) -> Site:
        self._served.setdefault(cluster.id, "")
        for informer in self._informers:
            await informer.ready()
        return exposure.site(cluster, self._settings, await self._entrances.service(cluster), self._entrances.node_ip)

    async def sync(self, cluster: Hosted, site: Site, workloads: Sequence[Workload]) -> dict[str, Health]:
        api = next(each for each in workloads if each.name == API_SERVER)
        if api.wakes:
            await self._doorways.open(cluster)
        await self._write(cluster, site, workloads)
        await settle(delete_exactly(self._client, kinds.POD, pod) for pod in self._stranded(cluster, workloads))
        servers = self._api_servers(cluster, site.ports[API_SERVER])
        if not api.wakes and (api.stopped or servers or not self.doors.get(cluster.id)):
            await self._doorways.close(cluster, None if api.stopped else next(iter(servers), None))
        healths = {each.name: self._health(cluster, each) for each in workloads if not each.beside}
        if healths[API_SERVER] == READY:
            healths[API_SERVER] = await self._as_users_find_it(cluster, site, api, servers)
        return healths

    def reach(self, cluster: Hosted, site: Site, config: Config, name: str) -> Config:
        address = self._address(cluster, site, name, URL(config.server).port or 0)
        return replace(config, server=address.url, server_name=site.host(name))

    def replicas(self, cluster: Hosted, config: Config) -> list[Config]:
        if cluster.record.spec.availability != "HighlyAvailable":
            return [config]
        port = exposure.public_ports(cluster.record.spec)[API_SERVER]
        return [replace(config, server=each.url) for each in self._api_servers(cluster, port)]

    async def remove(self, namespace: Object) -> None:
        """Its objects go first, as Kubernetes waits five seconds before it empties a namespace."""
        name = namespace["metadata"]["name"]
        self._served.pop(id_of(name), None)
        self._entrances.forget(id_of(name))
        self.doors.release(id_of(name), None)
        await self.applier.sync(id_of(name), [])
        if not is_deleting(namespace):
            await self._client.delete(kinds.NAMESPACE, name)
            await self._hurry(name)
        held = [
            each["message"] for each in dig(namespace, "status", "conditions", default=[]) if each["status"] == "True"
        ]
        raise BlockedError("Deleting", ": ".join([f"waiting for the namespace {name} to go", *held]))

    def pods(self, cluster: Hosted, workload: str) -> list[Object]:
        return self._pods_of[f"{cluster.id}/{workload}"]

    def members(self, cluster: Hosted, workload: str) -> dict[str, Replica]:
        """Of a stateful workload, by name."""
        return {
            key.name: Replica(self._client, pod, self._claims.get(f"{template.DATA_VOLUME}-{key.name}", key.namespace))
            for pod in self.pods(cluster, workload)
            if pod["node"] and not is_deleting(pod) and (key := Key.of(pod))
        }

    async def _write(self, cluster: Hosted, site: Site, workloads: Sequence[Workload]) -> None:
        secrets = (
            self.applier.get(kinds.SECRET, template.secret_of(each), cluster.namespace_name) for each in workloads
        )
        behind = [each for each, secret in zip(workloads, secrets, strict=True) if reloading.is_behind(secret, each)]
        route_kind = await self._entrances.route_kind(cluster.record.spec)
        async with self._shared_lock:
            await self._shared.apply(_SHARED, manifests.priority_classes())
        await self.applier.sync(cluster.id, manifests.manifests(cluster, site, workloads, self._settings, route_kind))
        await settle(
            reloading.nudge(self._client, pod, each)
            for each in behind
            for pod in self.pods(cluster, each.beside or each.name)
        )

    async def _hurry(self, namespace: str) -> None:
        """Nothing here is worth a graceful stop, and an API server that has lost its etcd would take all its time."""
        await settle(
            delete_exactly(self._client, cache.kind, each, gracePeriodSeconds=1)
            for cache in (self._pods, self._claims)
            for each in cache.values()
            if Key.of(each).namespace == namespace
        )

    def _stranded(self, cluster: Hosted, workloads: Sequence[Workload]) -> list[Object]:
        """All pods start at once, which is quickest. But if a volume or an image is late, those that need it crash."""
        return [
            pod
            for each in workloads
            for pod in self.pods(cluster, each.name)
            if any(health.is_stranded(pod, self.pods(cluster, needed)) for needed in each.after)
        ]

    def _health(self, cluster: Hosted, workload: Workload) -> Health:
        pods = self.pods(cluster, workload.name)
        if workload.stopped:
            return Health(False, "Stopping", f"{workload.name} is stopping") if pods else STOPPED
        controller = self.applier.get(manifests.controller_kind(workload), workload.name, cluster.namespace_name)
        return health.health_of(workload.name, controller, pods, self._claims_of[f"{cluster.id}/{workload.name}"])

    async def _as_users_find_it(self, cluster: Hosted, site: Site, api: Workload, servers: list[Address]) -> Health:
        """Ready pods are not enough: the Service must lead to them, and their certificate must have the users' name."""
        pem = api.reloaded["serving.pem"]
        if self._served.get(cluster.id) != digest(pem):
            entrance = self._address(cluster, site, API_SERVER, site.ports[API_SERVER])
            found = await reloading.serves([entrance, *(servers if self._in_cluster else [])], pem)
            if found != READY:
                asyncio.get_running_loop().call_later(0.5, self.on_change, cluster.id)
                return found
            self._served[cluster.id] = digest(pem)
        return self._entrances.route_health(cluster)

    def _api_servers(self, cluster: Hosted, port: int) -> list[Address]:
        pods = self.pods(cluster, API_SERVER)
        return [Address(pod["status"]["podIP"], port) for pod in pods if is_true(pod, "Ready") and not is_deleting(pod)]

    def _address(self, cluster: Hosted, site: Site, name: str, port: int) -> Address:
        """An operator that is run by hand may have no route to cluster IPs."""
        if name == API_SERVER and site.pods and not self._in_cluster:
            return site.pods
        service = self.applier.get(kinds.SERVICE, name, cluster.namespace_name)
        return Address(dig(service, "spec", "clusterIP", default=""), port)

    def _wake_all(self) -> None:
        for cluster_id in self._served:
            self.on_change(cluster_id)


def _workload_key(obj: Object) -> list[str]:
    return [f"{labels(obj)[names.CLUSTER]}/{labels(obj).get(names.COMPONENT)}"]
