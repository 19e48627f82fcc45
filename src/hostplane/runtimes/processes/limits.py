"""What processes can run. It imports little, so that commands can ask before they change anything."""

from hostplane.api import reasons
from hostplane.api.cluster import Spec
from hostplane.errors import HostplaneError, InputError
from hostplane.programs import catalog, node_requirements

CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


def preferred_versions() -> tuple[str, ...]:
    """Those of the programs that the user supplies."""
    return tuple(found.version for found in catalog.supplied("kube-apiserver"))


def check(spec: Spec) -> None:
    if spec.platform.external:
        raise InputError("spec.platform.external runs an image, so it needs a management cluster with pods")
    if spec.tunnel.enabled:
        raise InputError("spec.tunnel needs a management cluster with pods")
    for name, override in spec.components.given().items():
        if override.image:
            raise InputError(f"spec.components.{name}.image: processes run no images; see HOSTPLANE_PROGRAMS")
    if spec.platform.local is not None:
        _check_host()


def _check_host() -> None:
    try:
        node_requirements.require()
    except HostplaneError as error:
        from hostplane.runtimes.runtime import BlockedError  # it brings in all the components

        raise BlockedError(reasons.PROGRAMS_MISSING, str(error)) from None
