"""kube-scheduler."""

from hostplane.components import kubernetes
from hostplane.components.component import Cluster, Component
from hostplane.components.workload import Workload

NAME = "kube-scheduler"


def _workloads(cluster: Cluster) -> list[Workload]:
    flags = {"kube-api-qps": "200", "kube-api-burst": "400"}
    return [kubernetes.controller(cluster, NAME, {**flags, **cluster.extra_flags(NAME)}, {}, memory="48Mi")]


COMPONENT = Component(NAME, _workloads, ports={NAME: 10259})
