"""Any vendor's cloud-controller-manager, from its image."""

from dataclasses import replace

from hostplane.api.platforms import External
from hostplane.components import cloud_manager, rbac
from hostplane.components.cloud_manager import CONFIG, NAME
from hostplane.components.component import Cluster, Component
from hostplane.components.record import Record
from hostplane.components.workload import Workload
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.kinds import Object

_PATH = "spec.platform.external"
_OWN_FILES = ("ca.crt", "kubeconfig", "serving.pem")
_AWS_CREDENTIALS = "credentials"


def _platform(record: Record) -> External:
    assert record.spec.platform.external
    return record.spec.platform.external


def _vendor_files(record: Record) -> dict[str, str]:
    """Every key of the ConfigMap and of the Secret."""
    external = _platform(record)
    sources = [
        ("config", kinds.CONFIG_MAP, external.config, [CONFIG]),
        ("credentials", kinds.SECRET, external.credentials, [_AWS_CREDENTIALS] if external.provider == "aws" else []),
    ]
    files: dict[str, str] = {}
    for field, kind, reference, required in sources:
        if reference is None:
            continue
        held, source = record.input(kind, reference.name), f"{_PATH}.{field}: the {kind.name} {reference.name}"
        if missing := [key for key in required if key not in held]:
            raise InputError(f"{source} lacks the key {missing[0]}")
        if taken := [key for key in held if key in _OWN_FILES or key in files]:
            raise InputError(f"{source} has the key {taken[0]}, but another file has that name; rename it")
        files |= {key: held[key] for key in (*required, *held)}
    return files


def _workloads(cluster: Cluster) -> list[Workload]:
    """A vendor's program may never read its files again, so a change to them restarts it."""
    external, folder, files = _platform(cluster.record), cluster.site.files(NAME), _vendor_files(cluster.record)
    base = cloud_manager.workload(cluster, external.provider, external.image)
    config = {"cloud-config": f"{folder}/{CONFIG}"} if CONFIG in files else {}
    env = {}
    if external.provider == "aws":
        # The metadata service would hand out the role of the management cluster's node.
        env = {"AWS_SHARED_CREDENTIALS_FILE": f"{folder}/{_AWS_CREDENTIALS}", "AWS_EC2_METADATA_DISABLED": "true"}
    flags = {**base.flags, **config, **cluster.extra_flags(NAME)}
    return [replace(base, program=external.command or "", flags=flags, env=env, files={**files, **base.files})]


def _objects(_: Cluster) -> list[Object]:
    """What the controllers of k8s.io/cloud-provider use."""
    everywhere = [
        rbac.allow("get list watch patch update delete", "nodes"),
        rbac.allow("get list watch patch update", "services"),
        rbac.allow("patch update", "nodes/status services/status"),
        rbac.allow("get list watch", "endpoints"),
        rbac.allow("get list watch", "endpointslices", "discovery.k8s.io"),
        rbac.allow("create patch update", "events"),
    ]
    return cloud_manager.rights(everywhere, [rbac.allow("get update", "leases", "coordination.k8s.io", names=NAME)])


COMPONENT = Component(
    "external-cloud",
    _workloads,
    _objects,
    ports=cloud_manager.PORTS,
    wanted=lambda spec: spec.platform.external is not None,
    check=_vendor_files,
)
