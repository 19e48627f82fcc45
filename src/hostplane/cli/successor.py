"""The spec of a cluster that is made from another's data."""

from msgspec.structs import replace

from hostplane.api.access import Expose, Tunnel
from hostplane.api.cluster import Spec
from hostplane.api.lifecycle import Rotation
from hostplane.api.overrides import Hosting
from hostplane.api.platforms import Platform


def of(source: Spec, version: str) -> Spec:
    """Without what was asked of the source alone."""
    rotation = Rotation(worker_image=source.rotation.worker_image)
    return replace(source, version=version, restore=None, rotation=rotation, ttl=None, asleep=False, paused=False)


def detached(spec: Spec) -> Spec:
    """With no claim to the source's cloud, address or backups. A private endpoint stays private."""
    private = {name: value for name, value in spec.expose.annotations.items() if "internal" in f"{name}={value}"}
    expose = Expose() if spec.expose.type == "Gateway" else Expose(type=spec.expose.type, annotations=private)
    return replace(spec, platform=Platform(), expose=expose, backup=None)


def portable(spec: Spec) -> Spec:
    """Without what only the source's management cluster may have: node pools, storage classes and extensions."""
    hosting = Hosting(storage_size=spec.hosting.storage_size)
    return replace(_overriding(spec, node_selector={}, tolerations=()), hosting=hosting, extensions=())


def as_processes(spec: Spec) -> Spec:
    return replace(_overriding(spec, image=None), hosting=Hosting(), tunnel=Tunnel())


def _overriding(spec: Spec, **fields: object) -> Spec:
    changed = {name.replace("-", "_"): replace(each, **fields) for name, each in spec.components.given().items()}
    return replace(spec, components=replace(spec.components, **changed))
