"""The private network of a cluster's local workers, and the program that holds it and runs them."""

from ipaddress import ip_network

import msgspec

from hostplane.components import coredns, kube_proxy, local_settings, rbac
from hostplane.components.component import API_SERVER, Cluster, Component
from hostplane.components.local_settings import NAME, RESERVED, USER, AddOns, ProviderSettings, Settings
from hostplane.components.record import Record
from hostplane.components.workload import Workload
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.programs.program import Probe


def machine_files(cluster: Cluster) -> dict[str, str]:
    """What the machine controller's local provider reads."""
    return {local_settings.PROVIDER_FILE: _json(ProviderSettings(network=cluster.site.data(NAME)))}


def _workloads(cluster: Cluster) -> list[Workload]:
    site, networking = cluster.site, cluster.spec.networking
    settings = Settings(
        data=site.data(NAME),
        host=site.bind,
        api_port=site.ports[API_SERVER],
        health_port=site.ports[NAME],
        ranges=(*networking.pod_cidrs, *networking.service_cidrs),
    )
    chosen = cluster.spec.addons
    add_ons = AddOns(  # ours must never stand in for an image that the user has named
        version=cluster.version_of(kube_proxy.NAME),
        kube_proxy="" if chosen.kube_proxy.image else kube_proxy.image(cluster),
        coredns="" if chosen.coredns.image else coredns.image(cluster),
    )
    workload = Workload(
        name=NAME,
        program="hostplane.machines.local",
        image="",
        arguments=[site.files(NAME)],
        files={local_settings.SETTINGS: _json(settings)},
        reloaded={local_settings.ADD_ONS: _json(add_ons), local_settings.KUBECONFIG: cluster.kubeconfig(USER)},
        probe=Probe(site.ports[NAME], ready="/readyz", live="/livez"),
        cleans_up=True,
    )
    return [workload]


def _objects(_: Cluster) -> list[Object]:
    return rbac.grant(USER, [rbac.allow("list watch", "nodes")], rbac.user(USER))


def _check(record: Record) -> None:
    networking = record.spec.networking
    for each in map(ip_network, (*networking.pod_cidrs, *networking.service_cidrs)):
        if each.version != 4:
            raise InputError(f"spec.networking: local workers have only IPv4, so they cannot use {each}")
        if each.overlaps(RESERVED):
            raise InputError(f"spec.networking: {each} overlaps {RESERVED}, which local workers use")


def _json(settings: msgspec.Struct) -> str:
    return msgspec.json.encode(settings).decode()


COMPONENT = Component(
    NAME, _workloads, _objects, ports={NAME: 10270}, wanted=lambda spec: spec.platform.local is not None, check=_check
)
