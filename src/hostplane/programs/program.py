"""What the supervisor is asked to run, and what it says of it."""

from pathlib import Path

import msgspec


class Probe(msgspec.Struct, frozen=True):
    """HTTP paths on the program's port. `ca` and `identity` name files of the program; with a `ca` it is HTTPS."""

    port: int
    ready: str
    live: str
    ca: str = ""
    identity: str = ""
    server_name: str | None = None
    says: str = ""
    """Text that the answer holds once the program is ready. A kubelet cannot check it."""


class Program(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    fingerprint: str
    """It restarts exactly when this changes."""
    command: list[str]
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    probe: Probe
    after: list[str] = []
    """Programs of its group that are ready before it starts, and that stop after it."""
    patient: bool = False
    """Whether it waits for those by itself, so that they need only have been started."""
    cleans_up: bool = False
    """Whether it must get time to stop even when its data is about to be deleted."""

    def __repr__(self) -> str:
        return f"Program({self.name})"


class Group(msgspec.Struct, frozen=True):
    """The programs of one cluster, as they are stored in its folder."""

    programs: list[Program]
    format: int = 1


class State(msgspec.Struct, frozen=True):
    fingerprint: str
    pid: int = 0
    ready: bool = False
    starts: int = 0
    """With this fingerprint, since the supervisor began."""
    crashes: int = 0
    """In a row, without getting ready in between."""
    problem: str = ""


class Folder:
    """The layout of one program's folder."""

    def __init__(self, group: Path, name: str) -> None:
        self.path = group / name
        self.files = self.path / "files"
        self.data = self.path / "data"
        self.log = self.path / "log"
