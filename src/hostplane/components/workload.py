"""One program of a control plane, described so that any runtime can run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from hostplane.kube.applier import digest
from hostplane.programs.program import Probe

Flags = Mapping[str, str | int | Sequence[str]]
"""By name without dashes. A list repeats the flag."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    program: str
    """A name in the catalog of programs, `hostplane`, or a module of it. Empty means the image's entry point."""
    version: str = ""
    image: str
    arguments: Sequence[str] = ()
    flags: Flags = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    start_env: Mapping[str, str] = field(default_factory=dict)
    """More environment, which only matters to a later start and so restarts nothing."""
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    reloaded: Mapping[str, str] = field(default_factory=dict, repr=False)
    """More files, which the program reads again by itself."""
    secret: str = ""
    """As pods: the name of the Secret with its files, if not its own."""
    shown: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """As pods: ConfigMaps, by name, that show its settings to those who may not read Secrets."""
    seeds: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Files of its data folder, by full path, that are made before it starts unless they are there. No secrets."""
    ports: Sequence[str] = ()
    """The names of the ports at which other workloads reach it."""
    probe: Probe | None
    """Only a program that runs from its image alone may lack one."""
    after: Sequence[str] = ()
    """Workloads that should be ready before this one starts."""
    patient: bool = False
    """Whether it waits for those by itself, at no cost."""
    beside: str = ""
    """A workload with which it shares replicas and the folder of the site's egress socket."""
    replicas: int = 1
    stopped: bool = False
    """It keeps its data and its address, but nothing of it runs."""
    wakes: bool = False
    """Whether a door takes its calls while it is stopped."""
    stateful: bool = False
    cleans_up: bool = False
    """Whether it must get time to stop even when its cluster is being deleted."""
    tier: Literal["etcd", "api", "controllers"] = "controllers"
    requests: Mapping[str, str] = field(default_factory=dict)

    def command_line(self) -> list[str]:
        """All but the program. Each value is joined to its flag, so none can pass for another flag."""
        listed = {name: [value] if isinstance(value, str | int) else value for name, value in self.flags.items()}
        return [*self.arguments, *(f"--{name}={value}" for name, values in listed.items() for value in values)]

    def all_files(self) -> dict[str, str]:
        return {**self.files, **self.reloaded}

    def fingerprint(self) -> str:
        """The workload restarts exactly when this changes."""
        return digest([self.program, self.version, self.image, sorted(self.command_line()), self.env, self.files])
