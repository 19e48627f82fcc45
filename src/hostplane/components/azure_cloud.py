"""Our cloud-controller-manager for Azure."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import msgspec

from hostplane import documents
from hostplane.components import azure_config, cloud_manager, rbac
from hostplane.components.cloud_manager import CONFIG, NAME
from hostplane.components.component import Cluster, Component
from hostplane.components.workload import Workload
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.programs.program import Probe

CONFIG_NAME = "azure-cloud-config"
AUTHORITIES = "azure-ca.crt"
ROUTE_MARKER = "azure-routes"
"""A ConfigMap in kube-system that exists for as long as the route table may hold routes of the cluster."""
_NETWORK = "azure-network.json"


class Network(msgspec.Struct, frozen=True, kw_only=True):
    """What machines must know of the spec."""

    format: Literal[1] = 1
    bridge: bool
    """Whether they bring a network for pods."""
    exposed: bool
    """Whether the API server has an address outside the management cluster."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        return msgspec.json.decode(documents.read(folder / _NETWORK), type=cls)


def machine_files(cluster: Cluster) -> dict[str, str]:
    """What the machine controller's Azure provider needs. It reads them again when they change."""
    expose, bridge = cluster.spec.expose, cluster.spec.addons.pod_network.enabled
    network = Network(bridge=bridge, exposed=expose.type != "ClusterIP" or bool(expose.hostname))
    return _access(cluster) | {_NETWORK: msgspec.json.encode(network).decode()}


def _access(cluster: Cluster) -> dict[str, str]:
    authorities = azure_config.authorities(azure_config.platform(cluster.record))
    config = json.dumps(azure_config.private(cluster.record), indent=2)
    return {CONFIG: config} | ({AUTHORITIES: authorities} if authorities else {})


def _without_credentials(cluster: Cluster) -> dict[str, str]:
    return {CONFIG: json.dumps(azure_config.public(cluster.record), indent=2)}


def _workloads(cluster: Cluster) -> list[Workload]:
    azure, folder = azure_config.platform(cluster.record), cluster.site.files(NAME)
    base, files = cloud_manager.workload(cluster, "azure", cluster.site.own_image), _access(cluster)
    config = {CONFIG: files.pop(CONFIG)}
    flags = {
        "cloud-config": f"{folder}/{CONFIG}",
        "enable-dynamic-reloading": "true",
        "configure-cloud-routes": str(bool(azure.route_table_id)).lower(),
        "route-marker": ROUTE_MARKER,
    }
    return [
        replace(
            base,
            program="hostplane",
            arguments=[NAME],
            flags={**base.flags, **flags, **cluster.extra_flags(NAME)},
            env={"SSL_CERT_FILE": f"{folder}/{AUTHORITIES}"} if AUTHORITIES in files else {},
            files={**base.files, **files},
            reloaded={**base.reloaded, **config},
            secret=CONFIG_NAME,
            shown={CONFIG_NAME: _without_credentials(cluster)},
            # No restart would mend credentials that Azure refuses.
            probe=Probe(cluster.site.ports[NAME], ready="/readyz", live="/livez", ca="ca.crt"),
        )
    ]


def _objects(cluster: Cluster) -> list[Object]:
    everywhere = [
        rbac.allow("list watch patch delete", "nodes"),
        rbac.allow("list watch patch", "services"),
        rbac.allow("patch", "nodes/status services/status"),
        rbac.allow("create", "events"),
    ]
    in_kube_system = [
        rbac.allow("get update", "leases", "coordination.k8s.io", names=f"{NAME} aks-managed-resource-locker"),
        rbac.allow("create patch delete", "configmaps", names=ROUTE_MARKER),  # an apply names what it creates
    ]
    return [
        kinds.CONFIG_MAP.new(CONFIG_NAME, "kube-system", data=_without_credentials(cluster)),
        *cloud_manager.rights(everywhere, in_kube_system),
    ]


COMPONENT = Component(
    "azure-cloud",
    _workloads,
    _objects,
    ports=cloud_manager.PORTS,
    wanted=lambda spec: spec.platform.azure is not None,
    check=azure_config.check,
)
