"""Everything that one cluster needs, from the list of components."""

from dataclasses import dataclass, replace

from hostplane import durations
from hostplane.api.cluster import Spec
from hostplane.components import (
    apiserver,
    azure_cloud,
    controller_manager,
    coredns,
    etcd,
    external_cloud,
    joining,
    konnectivity,
    kube_proxy,
    local_network,
    machine_controller,
    scheduler,
    worker_renewal,
)
from hostplane.components.apiserver_config import OPERATOR_USER
from hostplane.components.component import ETCD_CA, Cluster, Component
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.components.workload import Workload
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object

COMPONENTS = [
    etcd.COMPONENT,
    apiserver.COMPONENT,
    controller_manager.COMPONENT,
    scheduler.COMPONENT,
    joining.COMPONENT,
    coredns.COMPONENT,
    kube_proxy.COMPONENT,
    konnectivity.COMPONENT,
    azure_cloud.COMPONENT,
    external_cloud.COMPONENT,
    local_network.COMPONENT,
    machine_controller.COMPONENT,
    worker_renewal.COMPONENT,
]

# RBAC refuses everyone else during the first moments of an API server's life.
_MASTERS = ["system:masters"]


@dataclass(frozen=True)
class Plan:
    workloads: list[Workload]
    objects: list[Object]
    """Those that belong inside the hosted cluster."""
    admin: Config | None
    """The user's access, once the cluster has an address."""
    operator: Config
    etcd: Config
    """The operator's access to etcd's first member."""


def components_of(spec: Spec) -> list[Component]:
    return [component for component in COMPONENTS if component.wanted(spec)]


def ports_of(spec: Spec) -> dict[str, int]:
    return {name: number for component in components_of(spec) for name, number in component.ports.items()}


def check(record: Record) -> None:
    for component in components_of(record.spec):
        component.check(record)


def make(record: Record, site: Site) -> Plan:
    """Any key that is missing or due is added to the record, which must be stored before the plan is run."""
    cluster, components = Cluster(record, site), components_of(record.spec)
    record.keys.lifetime = durations.parse(record.spec.certificate_lifetime)
    etcd_client = record.keys.leaf(ETCD_CA, OPERATOR_USER)
    plan = Plan(
        workloads=[_with_image(record.spec, each) for component in components for each in component.workloads(cluster)],
        objects=[each for component in components for each in component.objects(cluster)],
        admin=cluster.access(site.users.url, "admin", _MASTERS) if site.users else None,
        operator=cluster.own_access(OPERATOR_USER, _MASTERS),
        etcd=Config(
            etcd.client_url(site, etcd.members(site)[0]),
            record.keys.trusted(ETCD_CA),
            etcd_client.certificate,
            etcd_client.key,
        ),
    )
    record.keys.forget_unused()
    return plan


def _with_image(spec: Spec, workload: Workload) -> Workload:
    return replace(workload, image=spec.components.of(workload.name).image or workload.image)
