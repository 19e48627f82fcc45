"""All that is stored about one cluster, apart from etcd's data."""

from typing import Literal

import msgspec

from hostplane import formats
from hostplane.api.cluster import Spec
from hostplane.components.data_state import DataState
from hostplane.components.progress import KeyRotation, Upgrade
from hostplane.kube.kinds import Kind
from hostplane.pki.keyring import Keyring

FORMAT = 1


class Record(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    infra_id: str
    spec: Spec
    """The last spec that was accepted. The cluster keeps to it while a newer one is refused."""
    version: str
    """The one that runs. During an upgrade, some components are ahead of it."""
    keys: Keyring = msgspec.field(default_factory=Keyring)
    inputs: dict[str, dict[str, str]] = {}
    """Copies of the Secrets and ConfigMaps that the spec names, by `Kind/name`, which outlive the user's namespace."""
    etcd_formed: bool = False
    """Whether etcd has ever served, after which no member may start a new, empty cluster."""
    etcd_healing: str = ""
    """The member that is being replaced, until it votes again."""
    etcd_invited: str = ""
    """The member that may start without data, as etcd expects it as a new learner."""

    upgrade: Upgrade | None = None
    rotation: KeyRotation | None = None
    rotated: dict[str, str] = {}
    """The requests in `spec.rotation` that have been carried out."""
    sleep: Literal["awake", "drowsy", "asleep"] = "awake"
    """A drowsy cluster runs, but its machines may be scaled to zero."""
    data: DataState = msgspec.field(default_factory=DataState)
    """Where backups and a restore have got to."""

    def __repr__(self) -> str:
        return f"Record({self.infra_id})"

    def input(self, kind: Kind, name: str) -> dict[str, str]:
        return self.inputs[input_name(kind, name)]

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def copy(self) -> "Record":
        return msgspec.json.decode(self.encode(), type=Record)


def input_name(kind: Kind, name: str) -> str:
    return f"{kind.name}/{name}"


def decode(data: bytes, source: str) -> Record:
    return formats.decode(data, Record, source)
