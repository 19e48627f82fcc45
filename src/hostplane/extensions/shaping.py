"""What becomes of a rendered object before it is applied."""

import copy
from base64 import b64encode
from collections.abc import Iterable, Iterator

from hostplane import documents
from hostplane.api.extension_seed import SEED_NAME
from hostplane.extensions import marks
from hostplane.extensions.values import GARDEN_KUBECONFIG
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import annotations, dig, encode_secret

_PRIORITIES = {f"gardener-system-{step}": 999_998_000 + step for step in range(100, 1000, 100)} | {
    "gardener-system-critical": 999_998_950,
    "gardener-reserve-excess-capacity": -5,
}
_SOURCE_FILE = "postrenderer.helm.sh/postrender-filename"
_NO_CA = ("", "Cg==")  # what charts write where an injector is to put a certificate
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_GARDEN_FOLDER = "/var/run/secrets/gardener.cloud/garden/generic-kubeconfig"


def as_stored(rendered: Object, namespace: str) -> Object:
    """As the API server would hold it, without the fields that others fill in. `namespace` is empty if it has none."""
    obj = copy.deepcopy(rendered)
    obj.pop("status", None)
    metadata = obj["metadata"]
    annotations(obj).pop(_SOURCE_FILE, None)
    given = metadata.pop("namespace", None)
    if namespace:
        metadata["namespace"] = str(given or namespace)
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Secret") and isinstance(obj.get("stringData"), dict):
        texts = {key: value for key, value in obj["stringData"].items() if isinstance(value, str)}
        if len(texts) == len(obj["stringData"]):
            obj["data"] = (obj.get("data") or {}) | encode_secret(obj.pop("stringData"))
    if obj.get("aggregationRule") and not obj.get("rules"):
        obj.pop("rules", None)
    for holder in (obj.get("spec"), *(dig(each, "clientConfig") for each in _listed(obj, "webhooks"))):
        if holder and dig(holder, "caBundle") in _NO_CA:
            del holder["caBundle"]
    return obj


def defined_kinds(objects: Iterable[Object]) -> dict[tuple[str, str], bool]:
    """Each apiVersion and kind that CRDs among the objects define, and whether it is namespaced."""
    specs = (obj["spec"] for obj in objects if obj["kind"] == kinds.CRD.name and dig(obj, "spec", "names", "kind"))
    return {
        (f"{spec.get('group')}/{version.get('name')}", str(spec["names"]["kind"])): spec.get("scope") == "Namespaced"
        for spec in specs
        for version in _listed(spec, "versions")
    }


def add_seed_settings(obj: Object, *, kubeconfig: bool) -> None:
    """What Gardener's extensions expect in their containers."""
    pod = _pod(obj)
    for container in _containers(obj):
        _append(container, "env", {"name": "SEED_NAME", "value": SEED_NAME})
        if kubeconfig:
            _append(container, "env", {"name": "GARDEN_KUBECONFIG", "value": f"{_GARDEN_FOLDER}/kubeconfig"})
            _append(container, "volumeMounts", {"name": GARDEN_KUBECONFIG, "mountPath": _GARDEN_FOLDER})
            _append(pod, "volumes", {"name": GARDEN_KUBECONFIG, "secret": {"secretName": GARDEN_KUBECONFIG}})


def garden_kubeconfig() -> Object:
    """The management cluster is the garden too, so a pod reaches it with its own ServiceAccount."""
    cluster = {"server": "https://kubernetes.default.svc", "certificate-authority": f"{_ACCOUNT}/ca.crt"}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "garden", "cluster": cluster}],
        "users": [{"name": "garden", "user": {"tokenFile": f"{_ACCOUNT}/token"}}],
        "contexts": [{"name": "garden", "context": {"cluster": "garden", "user": "garden"}}],
        "current-context": "garden",
    }
    return kinds.SECRET.new(
        GARDEN_KUBECONFIG, data={"kubeconfig": b64encode(documents.dump(kubeconfig).encode()).decode()}
    )


def priority_classes(objects: list[Object]) -> list[Object]:
    """Those of Gardener that the objects name and do not bring."""
    named = {str(_pod(obj).get("priorityClassName")) for obj in objects}
    brought = {obj["metadata"].get("name") for obj in objects if obj["kind"] == kinds.PRIORITY_CLASS.name}
    return [kinds.PRIORITY_CLASS.new(name, value=_PRIORITIES[name]) for name in (named - brought) & _PRIORITIES.keys()]


def replicas_differ(wanted: Object, live: Object) -> bool:
    return dig(wanted, "spec", "replicas") not in (None, dig(live, "spec", "replicas"))


def is_autoscaled(obj: Object, autoscalers: Iterable[Object]) -> bool:
    targets = (dig(each, "spec", "scaleTargetRef", default={}) for each in autoscalers)
    return any((each.get("kind"), each.get("name")) == (obj["kind"], obj["metadata"]["name"]) for each in targets)


def preserving(wanted: Object, live: Object, *, autoscaled: bool) -> Object:
    """`wanted`, with the live values of the fields that it leaves to others."""
    replicas = (autoscaled or marks.has(wanted, "preserve-replicas")) and replicas_differ(wanted, live)
    resources = marks.has(wanted, "preserve-resources")
    obj = copy.deepcopy(wanted) if replicas or resources else wanted
    if replicas:
        obj["spec"]["replicas"] = dig(live, "spec", "replicas")
    running = {container.get("name"): container for container in _containers(live)}
    for container in _containers(obj) if resources else ():
        for section in ("requests", "limits"):
            held = dig(running.get(container.get("name")), "resources", section, default={})
            if kept := {name: held[name] for name in ("cpu", "memory") if name in held}:
                own = container.get("resources") or {}
                container["resources"] = own | {section: (own.get(section) or {}) | kept}
    return obj


def _pod(obj: Object) -> Object:
    if obj["apiVersion"] not in ("apps/v1", "batch/v1"):
        return {}
    found = dig(dig(obj, "spec", "jobTemplate", default=obj), "spec", "template", "spec")
    return found if isinstance(found, dict) else {}


def _containers(obj: Object) -> Iterator[Object]:
    return _listed(_pod(obj), "containers")


def _listed(holder: Object, field: str) -> Iterator[Object]:
    """A chart may put anything anywhere. The API server says what is wrong with that."""
    found = holder.get(field)
    return (each for each in (found if isinstance(found, list) else []) if isinstance(each, dict))


def _append(holder: Object, field: str, item: Object) -> None:
    if isinstance(held := holder.get(field) or [], list) and all(dig(each, "name") != item["name"] for each in held):
        holder[field] = [*held, item]
