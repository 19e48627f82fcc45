"""Each cluster's state as metrics, read from its status when they are asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hostplane.kube.informer import Informer
from hostplane.kube.objects import Key, condition, dig, is_true

_TIMES = {
    "certificate_expiry": ("When the cluster's first certificate expires.", ["certificatesExpire"]),
    "last_backup": ("When the cluster's latest backup was taken.", ["backup", "time"]),
}


class _Clusters(Collector):
    def __init__(self, resources: Informer) -> None:
        self._resources = resources

    def collect(self) -> Iterator[GaugeMetricFamily]:
        ready = GaugeMetricFamily("hostplane_cluster_ready", "1 if it is Ready.", labels=["cluster", "reason"])
        for each in self._resources.values():
            ready.add_metric([str(Key.of(each)), condition(each, "Ready").get("reason", "")], is_true(each, "Ready"))
        yield ready
        for name, (meaning, path) in _TIMES.items():
            family = GaugeMetricFamily(f"hostplane_{name}_timestamp_seconds", meaning, labels=["cluster"])
            for each in self._resources.values():
                if moment := dig(each, "status", *path):
                    family.add_metric([str(Key.of(each))], datetime.fromisoformat(moment).timestamp())
            yield family


@contextmanager
def reporting(resources: Informer) -> Iterator[None]:
    REGISTRY.register(collector := _Clusters(resources))
    try:
        yield
    finally:
        REGISTRY.unregister(collector)
