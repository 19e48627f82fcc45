"""Which health probe a Service's port gets."""

from dataclasses import dataclass
from typing import Literal

from hostplane.azure.config import CloudConfig
from hostplane.cloud.services.annotations import PREFIX, Annotations
from hostplane.errors import InputError
from hostplane.kube.kinds import Object

SHARED_NAME = "cluster-service-shared-health-probe"

_GENERAL = "azure-load-balancer-health-probe-"
_LONGEST_SECONDS = 119


@dataclass(frozen=True)
class Probe:
    scope: Literal["port", "service", "cluster"]  # what shares it, and so what it is named after
    protocol: str
    port: int
    path: str | None
    interval: int = 5
    threshold: int = 2


def read(notes: Annotations, spec: Object, port: Object, config: CloudConfig, *, all_ports: bool) -> Probe | None:
    local = spec.get("externalTrafficPolicy") == "Local"
    if not local and config.cluster_service_load_balancer_health_probe_mode == "shared":
        path = config.cluster_service_shared_load_balancer_health_probe_path
        return Probe("cluster", "Http", config.cluster_service_shared_load_balancer_health_probe_port, path)
    own = f"port_{port['port']}_health-probe_"
    tcp = port.get("protocol", "TCP") == "TCP"
    if local and (all_ports or not tcp or notes.get(own + "port") is None):
        health_port = spec.get("healthCheckNodePort", 0)
        return Probe("service", "Http", health_port, "/healthz", *_timing(notes, health_port))
    if not tcp:
        return None
    asked = notes.get(own + "protocol") or port.get("appProtocol") or notes.text(_GENERAL + "protocol")
    protocol = {"http": "Http", "https": "Https"}.get(asked.strip().lower(), "Tcp")
    request_path = notes.get(own + "request-path", _GENERAL + "request-path") or "/"
    target = port.get("nodePort", 0) if notes.get(own + "port") is None else _target(notes, spec, own + "port")
    return Probe("port", protocol, target, None if protocol == "Tcp" else request_path, *_timing(notes, port["port"]))


def _target(notes: Annotations, spec: Object, annotation: str) -> int:
    """One of the Service's own ports, by name or number, stands for its nodePort."""
    text = notes.text(annotation).lower()
    for port in spec["ports"]:
        if text in (port.get("name"), str(port["port"])):
            return int(port.get("nodePort", 0))
    return notes.number(annotation, default=0, least=1, most=65535)


def _timing(notes: Annotations, port: int) -> tuple[int, int]:
    interval, count = (
        notes.number(
            f"port_{port}_health-probe_{name}", _GENERAL + name, default=least, least=least, most=_LONGEST_SECONDS
        )
        for name, least in (("interval", 5), ("num-of-probe", 2))
    )
    if interval * count > _LONGEST_SECONDS:
        raise InputError(f"{PREFIX}{_GENERAL}interval times num-of-probe must be below 120, for port {port} too")
    return interval, count
