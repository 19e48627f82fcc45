"""The service controller: finalizers, status and events around one batch for all Services."""

import logging
import random

from hostplane.azure.config import CloudConfig
from hostplane.azure.errors import ArmError
from hostplane.azure.ids import same_id
from hostplane.cloud.connection import Cloud
from hostplane.cloud.controller import Context, Controller
from hostplane.cloud.nodes import facts
from hostplane.cloud.services import journal, membership, state
from hostplane.cloud.services.annotations import Annotations
from hostplane.cloud.services.batch import Batch
from hostplane.cloud.services.journal import Journal
from hostplane.cloud.services.lock import ResourceLock
from hostplane.cloud.services.request import Request, prefix_of
from hostplane.cloud.services.world import FAMILIES, Cluster, Tenant
from hostplane.cloud.setbacks import Setbacks
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds
from hostplane.kube.client import KubeError, NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, is_deleting, labels
from hostplane.kube.tasks import settle

log = logging.getLogger(__name__)

_FAILED = "SyncLoadBalancerFailed"


class Balancer(Controller):
    name = "service"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.watch(context.services, state.wish)
        context.services.on_change(self._on_service)
        context.nodes.on_change(self._on_node)
        self._setbacks = Setbacks()
        self._rejected: set[str] = set()  # by Azure
        self._served: dict[str, object] = {}  # the wish that each Service was last served for
        self._deleted_nodes: dict[str, Object] = {}
        self._has_tenants = False

    def _on_service(self, old: Object | None, new: Object | None) -> None:
        """Someone may take away what we wrote."""
        if not old or not new or not state.wants_balancer(new):
            return
        if (state.has_finalizer(old) and not state.has_finalizer(new)) or (
            state.ingress(old) and not state.ingress(new)
        ):
            self.wake()

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        if new and facts.has_taint(new, facts.UNINITIALIZED) and self.options.runs("cloud-node"):
            return  # it is about to change several times
        if self._has_tenants and (old and _standing(old)) != (new and _standing(new)):
            if old and not new:
                self._deleted_nodes[facts.name(old)] = old
            self.wake()

    async def reconcile(self, cloud: Cloud) -> float:
        oldest_first = sorted(
            self.context.services.values(), key=lambda s: (s["metadata"]["creationTimestamp"], Key.of(s))
        )
        services = {prefix_of(service): service for service in oldest_first if state.is_tenant(service)}
        self._has_tenants = bool(services)
        wishes = {prefix: (state.wish(service), cloud) for prefix, service in services.items()}
        self._served = {prefix: wish for prefix, wish in self._served.items() if wishes.get(prefix) == wish}
        waiting = {prefix for prefix in services if self._setbacks.holds(prefix, wishes[prefix])}
        resting = waiting & self._rejected  # to look again at the others costs no write
        fresh = services.keys() - self._served.keys() - waiting
        failed: dict[str, str] = {}
        admitted = await settle(
            self._admit(each, cloud.config, failed, announce=p in fresh) for p, each in services.items()
        )
        tenants = dict(zip(services, admitted, strict=True))
        cluster = Cluster(self.options.cluster_name, cloud.config, cloud.zones, tenants, self._node_ips(cloud.config))
        lock = ResourceLock(self.kube)
        batch = Batch(cloud, cluster, lock, resting | failed.keys())
        try:
            await batch.run(suspects=fresh)
            troubles = batch.leftovers + await self._fill_pools(batch, cloud.config)
        except HostplaneError as error:
            for prefix in fresh:
                self.events.warning(services[prefix], _FAILED, failed.get(prefix, str(error)))
            raise
        finally:
            await lock.release()
        failed = batch.plan.refused | batch.failed | failed
        self._rejected = resting | batch.failed.keys()
        done = [prefix for prefix in services if prefix not in failed and prefix not in resting]
        await settle(self._finish(services[p], tenants[p], batch, failed, announce=p not in self._served) for p in done)
        self._served |= {prefix: wishes[prefix] for prefix in done if prefix not in failed}
        self._setbacks.keep(resting | failed.keys())
        for prefix in failed.keys() - waiting:
            self._note_failure(services.get(prefix), failed[prefix])
            self._setbacks.note(prefix, wishes.get(prefix))
        if troubles:
            for prefix in fresh - failed.keys():
                self.events.warning(services[prefix], "UpdateLoadBalancerFailed", str(troubles[0]))
            raise troubles[0]
        return self._setbacks.next_due(self.options.min_resync_period * random.uniform(1, 2))

    def _note_failure(self, service: Object | None, problem: str) -> None:
        log.warning("%s: %s", f"Service {Key.of(service)}" if service else "a Service that is gone", problem)
        if service:
            self.events.warning(service, _FAILED, problem)

    async def _admit(self, service: Object, config: CloudConfig, failed: dict[str, str], *, announce: bool) -> Tenant:
        """Read what it asks for, and make sure that it cannot go before its resources have."""
        request, noted = None, Journal.read(service)
        try:
            if state.wants_balancer(service):
                request = Request.of(service, config)
                noted = _noted(noted, request, config)
                await self._mark(service, noted, finalizer=True)
                if announce:
                    self._announce(service, request)
            elif announce:
                self.events.normal(service, "DeletingLoadBalancer", "Deleting load balancer")
        except (InputError, KubeError) as error:
            failed[prefix_of(service)] = str(error)
        ingress = tuple(each["ip"] for each in state.ingress(service) if each.get("ip"))
        groups = {*noted.groups, *_named_group(service)}
        return Tenant(str(Key.of(service)), request, ingress, frozenset(groups), frozenset(noted.tags))

    def _announce(self, service: Object, request: Request) -> None:
        self.events.normal(service, "EnsuringLoadBalancer", "Ensuring load balancer")
        if invalid := request.sources.invalid:
            specified = service["spec"].get("loadBalancerSourceRanges")
            reason = "InvalidSourceRanges" if specified else "InvalidAllowedIPRanges"
            self.events.warning(service, reason, f"Ignored {list(invalid)}, which are not CIDRs, and denied all others")
        if idle := Annotations(service).without_effect():
            self.events.warning(service, "IgnoredAnnotations", f"No effect: {', '.join(idle)}")

    async def _finish(
        self, service: Object, tenant: Tenant, batch: Batch, failed: dict[str, str], *, announce: bool
    ) -> None:
        key, request = Key.of(service), tenant.request
        latest = self.context.services.get(key.name, key.namespace)
        if not latest or state.wish(latest) != state.wish(service):
            return  # the next batch has it
        try:
            if request:
                ips = batch.plan.ingress.get(request.prefix, [])
                if len(ips) < len(request.addresses) or not all(ips):
                    raise HostplaneError("Azure has not given it an address yet")
                await self._set_ingress(latest, [*ips, *request.additional_ips])
                await self._mark(latest, _noted(Journal(), request, batch.config), finalizer=True)
            else:
                if not is_deleting(latest) or latest["metadata"].get("finalizers") != [state.FINALIZER]:
                    await self._set_ingress(latest, [])
                await self._mark(latest, Journal(), finalizer=False)
        except NotFoundError:
            return
        except HostplaneError as error:
            failed[prefix_of(service)] = str(error)
            return
        if announce:
            outcome = "Ensured" if request else "Deleted"
            self.events.normal(service, f"{outcome}LoadBalancer", f"{outcome} load balancer")

    async def _mark(self, service: Object, noted: Journal, *, finalizer: bool) -> None:
        if state.has_finalizer(service) != finalizer or annotations(service).get(journal.ANNOTATION) != noted.text():
            change = "finalizers" if finalizer else "$deleteFromPrimitiveList/finalizers"
            metadata = {"uid": service["metadata"]["uid"], "annotations": {journal.ANNOTATION: noted.text()}}
            patch = {"metadata": metadata | {change: [state.FINALIZER]}}
            marked = await self.kube.patch(kinds.SERVICE, Key.of(service), patch, how="strategic")
            if finalizer:
                self.context.services.remember(marked)

    async def _set_ingress(self, service: Object, ips: list[str]) -> None:
        if sorted(each.get("ip", "") for each in state.ingress(service)) != sorted(ips):
            ingress = [{"ip": ip, "ipMode": "VIP"} for ip in ips] or None
            patch = {"metadata": {"uid": service["metadata"]["uid"]}, "status": {"loadBalancer": {"ingress": ingress}}}
            self.context.services.remember(await self.kube.patch(kinds.SERVICE, Key.of(service), patch, "status"))

    def _node_ips(self, config: CloudConfig) -> dict[str, dict[str, str]]:
        ips: dict[str, dict[str, str]] = {family: {} for family in FAMILIES}
        for node in self.context.nodes.values():
            if membership.is_reachable(node, config):
                for family, ip in {facts.family(ip): ip for ip in reversed(facts.internal_ips(node))}.items():
                    ips[family][ip] = facts.name(node)
        return ips

    async def _fill_pools(self, batch: Batch, config: CloudConfig) -> list[ArmError]:
        nodes = self.context.nodes
        deleted = dict(self._deleted_nodes)
        errors = []
        if pools := batch.pools():
            inside = [node for node in nodes.values() if membership.takes_traffic(node, config)]
            outside = [node for node in nodes.values() if membership.is_excluded(node, config)]
            outside += [node for name, node in deleted.items() if not self.context.all_nodes.get(name)]
            errors = await batch.membership.fill(pools, inside, outside)
        if not errors:
            self._deleted_nodes = {
                name: node for name, node in self._deleted_nodes.items() if deleted.get(name) != node
            }
        return errors


def _standing(node: Object) -> object:
    """All of a Node that bears on its place in the pools."""
    marks = {key: value for key, value in labels(node).items() if "role" in key or "azure" in key or "exclude" in key}
    phase = is_deleting(node), facts.has_taint(node, membership.DOOMED), facts.has_taint(node, facts.UNINITIALIZED)
    return facts.uid(node), facts.provider_id(node), facts.internal_ips(node), marks, phase


def _noted(before: Journal, request: Request, config: CloudConfig) -> Journal:
    if request.internal:
        return before
    return before.plus([] if same_id(request.ip_group, config.resource_group) else [request.ip_group], request.tags)


def _named_group(service: Object) -> list[str]:
    """Upstream keeps no journal, so a Service that it served may have only the annotation."""
    try:
        return [name.lower()] if (name := Annotations(service).name("azure-load-balancer-resource-group")) else []
    except InputError:
        return []
