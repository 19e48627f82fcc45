"""What `hostplane doctor` looks at."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from hostplane.api import reasons, versions
from hostplane.api.cluster import HCP
from hostplane.api.resources import RESOURCES
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client, UnknownKindError
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key, annotations, condition, dig, is_true, labels
from hostplane.management.home import MANAGEMENT, Home
from hostplane.operator import binding
from hostplane.operator.main import LEASE_NAME
from hostplane.operator.pools import SPARE
from hostplane.programs import catalog, node_requirements
from hostplane.runtimes.processes import health, limits
from hostplane.runtimes.runtime import id_of

_STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
_GIB = 2**30
_OLDEST_MANAGEMENT = (1, 31)  # the CRD's rules use CEL's CIDR functions


class Finding(NamedTuple):
    level: Literal["ok", "note", "problem"]
    text: str
    remedy: str = ""


def _check(holds: object, good: str, bad: str, remedy: str, level: Literal["note", "problem"] = "problem") -> Finding:
    return Finding("ok", good) if holds else Finding(level, bad, remedy)


def of_machine(home: Home) -> Iterator[Finding]:
    kernel = os.uname().release
    yield _check(
        versions.numbers(kernel) >= (5, 3), f"Linux {kernel}", f"Linux {kernel} has no pidfds", "use 5.3 or later"
    )
    for variable, folder in (("HOSTPLANE_HOME", home.path), ("HOSTPLANE_CACHE", catalog.cache_folder())):
        yield _of_folder(variable, folder)
    meminfo = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    memory = f"{(free := int(meminfo['MemAvailable'].split()[0]) * 1024 / _GIB):.1f} GiB of memory is available"
    yield _check(free >= 1, memory, f"only {memory}", "each cluster takes 0.25 GiB: put some to sleep")
    yield from _of_programs()
    missing = node_requirements.missing_requirements()
    yield _check(
        not missing,
        "local workers can run",
        f"local workers need {', '.join(missing)}",
        "see docs/local-workers.md",
        "note",
    )


def _of_folder(variable: str, folder: Path) -> Finding:
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding("problem", f"{folder} cannot be written", f"mend its owner, or set {variable} to another folder")
    room = f"{(free := shutil.disk_usage(nearest).free / _GIB):.1f} GiB free for {folder}"
    return _check(free >= 1, room, f"only {room}", f"free some space, or set {variable} to another disk")


def _of_programs() -> Iterator[Finding]:
    try:
        version = versions.resolve("", preferred=limits.preferred_versions())
        found = {name: catalog.find(name, version) for name in limits.CONTROL_PLANE}
    except HostplaneError as error:
        yield Finding("problem", str(error), "mend or remove that program in HOSTPLANE_PROGRAMS")
        return
    missing = ", ".join(name for name, copy in found.items() if not copy)
    remedy = "`create` fetches them; without a network, name a folder that holds them in HOSTPLANE_PROGRAMS"
    yield _check(
        not missing, f"the programs of Kubernetes {version} are here", f"{missing} are not here yet", remedy, "note"
    )


async def of_embedded(home: Home) -> list[Finding]:
    states = await home.supervision.states(MANAGEMENT)
    if not states:
        return [Finding("note", "the embedded management cluster is not running", "`hostplane up` starts it")]
    healths = {name: health.health_of(name, state) for name, state in states.items()}
    return [
        _check(each.ready, f"its {name} runs", each.message, f"see `hostplane logs --management {name}`")
        for name, each in healths.items()
    ]


async def of_installation(client: Client) -> AsyncIterator[Finding]:
    version = (await client.request("GET", "/version"))["gitVersion"]
    recent = versions.numbers(version) >= _OLDEST_MANAGEMENT
    yield _check(recent, f"Kubernetes {version}", f"Kubernetes {version} is too old", "upgrade it to 1.31 or later")
    absent = [each.kind.name for each in RESOURCES if not await _serves(client, each.kind)]
    yield _check(not absent, "the CRDs are installed", f"{', '.join(absent)} are not served", "run `hostplane install`")
    lease = await client.find(kinds.LEASE, LEASE_NAME, "kube-system")
    remedy = "run `hostplane install`, or see `kubectl -n hostplane-system describe pods`"
    yield _check(_is_held(lease), "an operator is at work", "no operator holds the Lease", remedy)
    nodes = [each for each in await client.list_all(kinds.NODE) if is_true(each, "Ready")]
    yield _check(nodes, f"{len(nodes)} nodes are ready", "no node is ready", "control planes stay Pending until one is")
    classes = await client.list_all(_STORAGE_CLASS)
    default = any(annotations(each).get("storageclass.kubernetes.io/is-default-class") == "true" for each in classes)
    remedy = "mark one as the default, or set spec.hosting.storageClass"
    yield _check(default, "there is a default StorageClass", "there is no default StorageClass for etcd", remedy)


async def of_clusters(client: Client) -> AsyncIterator[Finding]:
    if not await _serves(client, HCP):
        return
    resources = await client.list_all(HCP)
    for resource in resources:
        key, ready = Key.of(resource), condition(resource, "Ready")
        well = ready.get("status") == "True" or ready.get("reason") in reasons.AT_REST
        trouble = f"the cluster {key} is not ready: {ready.get('message', 'the operator has not seen it')}"
        yield _check(
            well,
            f"the cluster {key} is {ready.get('reason')}",
            trouble,
            f"see `hostplane status {key.name} -n {key.namespace}`",
        )
    uids = {each["metadata"]["uid"] for each in resources}
    for namespace in await client.list_all(kinds.NAMESPACE, labels=f"{binding.BOUND_UID},!{SPARE}"):
        if labels(namespace)[binding.BOUND_UID] not in uids and dig(namespace, "status", "phase") == "Active":
            name, former = Key.of(namespace).name, binding.resource_key(namespace)
            remedy = f"delete that namespace; in an embedded one, also clusters/{id_of(name)} after `hostplane down`"
            yield Finding("problem", f"{name} holds the data of {former}, whose resource is gone", remedy)


async def _serves(client: Client, kind: Kind) -> bool:
    try:
        return bool(await client.kind_of(kind.new("any")))
    except UnknownKindError:
        return False


def _is_held(lease: Object | None) -> bool:
    renewed = dig(lease, "spec", "holderIdentity") and dig(lease, "spec", "renewTime")
    return bool(renewed) and (datetime.now(UTC) - datetime.fromisoformat(renewed)).total_seconds() < 60
