"""The pod runtime."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from yarl import URL

from hostplane.api.cluster import Spec
from hostplane.components.component import API_SERVER
from hostplane.components.site import Address, Site
from hostplane.components.workload import Workload
from hostplane.kube import kinds
from hostplane.kube.applier import Applier, digest
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.config import Config
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key, dig, is_deleting, labels
from hostplane.kube.tasks import run_all, settle
from hostplane.runtimes.pods import exposure, health, manifests, names
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import STOPPED, BlockedError, Health, Hosted, id_of


class PodRuntime:
    def __init__(self, client: Client, settings: Settings, *, in_cluster: bool) -> None:
        self.on_change: Callable[[str], None] = lambda _: None
        self.applier = Applier(client, [*manifests.KINDS, kinds.PRIORITY_CLASS])
        """The operator shares it, and runs it."""
        self._client, self._settings, self._in_cluster = client, settings, in_cluster
        self._pods = Informer(client, kinds.POD, labels=names.CLUSTER, slim=health.slim_pod, period=120)
        self._claims = Informer(client, kinds.VOLUME_CLAIM, labels=names.CLUSTER, period=120)
        self._nodes = Informer(client, kinds.NODE, slim=_slim_node, period=120)
        self._pods_of, self._claims_of = self._pods.index(_workload_key), self._claims.index(_workload_key)
        self._node_ip: str | None = None
        self._route_kind: Kind | None = None
        self._hosted: set[str] = set()
        for informer in (self._pods, self._claims):
            informer.on_touch(lambda obj: self.on_change(labels(obj)[names.CLUSTER]))
        self._nodes.on_change(self._node_changed)

    async def run(self) -> None:
        await run_all(self._pods.run(), self._claims.run(), self._nodes.run())

    def problems(self) -> list[str | None]:
        return [self._pods.problem, self._claims.problem, self._nodes.problem]

    def check(self, spec: Spec) -> None:
        self._settings.check(spec)

    def preferred_versions(self) -> tuple[str, ...]:
        return ()

    async def site(self, cluster: Hosted) -> Site:
        self._hosted.add(cluster.id)
        for informer in (self._pods, self._claims, self._nodes):
            await informer.ready()
        await self.applier.apply(cluster.id, [manifests.placed(cluster, exposure.service(cluster))])
        service = self.applier.get(kinds.SERVICE, API_SERVER, cluster.namespace_name) or {}
        return exposure.site(cluster, self._settings, service, self._node_ip)

    async def sync(self, cluster: Hosted, site: Site, workloads: Sequence[Workload]) -> dict[str, Health]:
        stale = [each for each in workloads if self._files_differ(cluster, each)]
        route_kind = await self._tls_route_kind(cluster.record.spec)
        await self.applier.apply("shared", manifests.priority_classes())
        await self.applier.sync(cluster.id, manifests.manifests(cluster, site, workloads, self._settings, route_kind))
        await settle(self._refresh(pod, each) for each in stale for pod in self.pods(cluster, each.beside or each.name))
        return {each.name: self._health(cluster, each) for each in workloads if not each.beside}

    def reach(self, cluster: Hosted, site: Site, config: Config, name: str) -> Config:
        service = self.applier.get(kinds.SERVICE, name, cluster.namespace_name)
        inside = Address(dig(service, "spec", "clusterIP", default=""), URL(config.server).port or 0)
        address = site.pods if name == API_SERVER and site.pods and not self._in_cluster else inside
        return replace(config, server=address.url, server_name=site.host(name))

    async def remove(self, namespace: Object) -> None:
        """Its objects go first, as Kubernetes waits five seconds before it empties a namespace."""
        name = namespace["metadata"]["name"]
        self._hosted.discard(id_of(name))
        await self.applier.sync(id_of(name), [])
        if not is_deleting(namespace):
            await self._client.delete(kinds.NAMESPACE, name)
        held = [
            each["message"] for each in dig(namespace, "status", "conditions", default=[]) if each["status"] == "True"
        ]
        raise BlockedError("Deleting", ": ".join([f"waiting for the namespace {name} to go", *held]))

    def pods(self, cluster: Hosted, workload: str) -> list[Object]:
        return self._pods_of[f"{cluster.id}/{workload}"]

    def _health(self, cluster: Hosted, workload: Workload) -> Health:
        if workload.stopped:
            return (
                Health(False, "Stopping", f"{workload.name} is stopping")
                if self.pods(cluster, workload.name)
                else STOPPED
            )
        controller = self.applier.get(manifests.controller_kind(workload), workload.name, cluster.namespace_name)
        claims = self._claims_of[f"{cluster.id}/{workload.name}"]
        return health.health_of(workload.name, controller, self.pods(cluster, workload.name), claims)

    def _files_differ(self, cluster: Hosted, workload: Workload) -> bool:
        live = dig(self.applier.get(kinds.SECRET, workload.name, cluster.namespace_name), "data")
        return live is not None and any(
            live.get(name) != value
            for name, value in manifests.files_secret(workload)["data"].items()
            if name in workload.reloaded
        )

    async def _refresh(self, pod: Object, workload: Workload) -> None:
        """A kubelet copies a changed Secret into a pod within a minute or so, but at once if the pod changes too."""
        patch = {"metadata": {"annotations": {f"hostplane.dev/{workload.name}": digest(workload.reloaded)}}}
        with suppress(NotFoundError):
            await self._client.patch(kinds.POD, Key.of(pod), patch)

    async def _tls_route_kind(self, spec: Spec) -> Kind:
        """Gateway API is optional, and serves TLSRoute under different versions in different releases."""
        if self._route_kind is None and spec.expose.type == "Gateway":
            crd = await self._client.find(kinds.CRD, f"tlsroutes.{exposure.TLS_ROUTE_GROUP}")
            stored = (each["name"] for each in dig(crd, "spec", "versions", default=[]) if each["storage"])
            self._route_kind = await self._client.kind_of(exposure.tls_route(next(stored, "v1")).new(API_SERVER))
        return self._route_kind or exposure.tls_route("v1")

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if dig(old, "addresses") != dig(new, "addresses"):
            before, self._node_ip = self._node_ip, exposure.node_address(list(self._nodes.values()))
            if before != self._node_ip:
                for cluster_id in self._hosted:
                    self.on_change(cluster_id)


def _workload_key(obj: Object) -> list[str]:
    return [f"{labels(obj)[names.CLUSTER]}/{labels(obj).get(names.COMPONENT)}"]


def _slim_node(node: Object) -> Object:
    metadata = {key: node["metadata"][key] for key in ("name", "resourceVersion", "creationTimestamp")}
    return {"metadata": metadata, "addresses": dig(node, "status", "addresses", default=[])}
