"""The labels and annotations that say whose an object is, and how it is to be treated."""

from dataclasses import dataclass
from typing import NamedTuple

from hostplane.kube import kinds
from hostplane.kube.applier import digest
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, dig, labels

EXTENSION = "hostplane.dev/extension"
GARDENER = "resources.gardener.cloud/"
FIELD_MANAGER = "helm"  # so that Helm's next upgrade drops the fields that a repair wrote
_RELEASE = ("meta.helm.sh/release-name", "meta.helm.sh/release-namespace")
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


class Ref(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> "Ref":
        return cls(obj["apiVersion"], obj["kind"], *Key.of(obj))

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def identity(self) -> tuple[str, ...]:
        """The same in every version of its kind."""
        return self.group, *self[1:]

    @property
    def is_crd(self) -> bool:
        return self[:2] == (kinds.CRD.api_version, kinds.CRD.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


@dataclass(frozen=True)
class Release:
    """It follows from the registration's name alone, so that a copy of a cluster holds the release that is wanted."""

    name: str

    @property
    def namespace(self) -> str:
        return f"extension-{self.name}"

    def marks(self) -> dict[str, dict[str, str]]:
        """Helm's own, and a label to watch by."""
        return {
            "labels": {EXTENSION: self.name, "app.kubernetes.io/managed-by": "Helm"},
            "annotations": dict(zip(_RELEASE, (self.name, self.namespace), strict=True)),
        }

    def stamp(self, obj: Object) -> Object:
        """With the marks, and a hash that shows when a field was dropped."""
        own, content = self.marks(), {"hostplane.dev/content": digest(obj)}
        metadata = {
            "labels": labels(obj) | own["labels"],
            "annotations": annotations(obj) | own["annotations"] | content,
        }
        return obj | {"metadata": obj["metadata"] | metadata}

    def owns(self, live: Object) -> bool:
        return self.marks()["annotations"].items() <= annotations(live).items()


def owner(live: Object) -> str:
    """The Helm release that claims it, or nothing."""
    return annotations(live).get(_RELEASE[0], "")


def refusal(ref: Ref, live: Object) -> str:
    whose = f"the Helm release {owner(live)}" if owner(live) else "somebody else"
    return f"{ref} exists and belongs to {whose}, so it is not taken over"


def has(obj: Object, flag: str) -> bool:
    return annotations(obj).get(GARDENER + flag) in _TRUE


def is_released(obj: Object) -> bool:
    return annotations(obj).get(f"{GARDENER}mode") == "Ignore"


def is_kept(live: Object) -> bool:
    return has(live, "keep-object") or is_released(live) or annotations(live).get("helm.sh/resource-policy") == "keep"


def is_replaceable(wanted: Object, live: Object) -> bool:
    """Whether it is deleted and made anew when an update is refused as invalid."""
    frozen = wanted["apiVersion"] == "v1" and live.get("immutable") is True
    return frozen or has(wanted, "delete-on-invalid-update")


def hook_events(obj: Object) -> set[str]:
    return {event.strip() for event in annotations(obj).get("helm.sh/hook", "").split(",")} - {""}


def is_test(obj: Object) -> bool:
    """Only `helm test` makes it."""
    return bool(events := hook_events(obj)) and events <= {"test", "test-success"}


def is_fleeting(obj: Object) -> bool:
    """Whether it is meant to go by itself, so that it must not be made again."""
    return obj["kind"] == "Job" and dig(obj, "spec", "ttlSecondsAfterFinished") is not None
