"""One cluster's folder: its Site, and its Workloads as programs for the supervisor."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from hostplane import __version__, files, formats
from hostplane.api import reasons, versions
from hostplane.api.cluster import Spec
from hostplane.components import local_settings, plan
from hostplane.components.component import API_SERVER
from hostplane.components.site import Address, Site
from hostplane.components.workload import Workload
from hostplane.kube.applier import digest
from hostplane.programs import catalog
from hostplane.programs.program import Folder, Program
from hostplane.runtimes import seeding
from hostplane.runtimes.processes import ports
from hostplane.runtimes.runtime import BlockedError

OWN_COMMAND = [sys.executable, "-Pm", "hostplane"]
_OWN_MODULE = "hostplane."


class _Kept(msgspec.Struct):
    """What must stay the same for as long as the folder exists."""

    format: int = 1
    ports: dict[str, int] = {}
    etcd_path: str = ""
    etcd_version: str = ""


class ClusterFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path / "site.json"
        self._kept = formats.decode(self._file.read_bytes(), _Kept, self._file) if self._file.exists() else _Kept()

    def site(self, spec: Spec, etcd: catalog.Found, more_ports: Sequence[str] = ()) -> Site:
        files.private_folder(self.path)
        kept = self._kept
        port_names = [*plan.ports_of(spec), *more_ports]
        kept.ports |= {name: ports.claim(self.path) for name in port_names if name not in kept.ports}
        self._choose_etcd(etcd)
        files.write_private(self._file, msgspec.json.encode(kept))
        layout = Folder(self.path, "{name}")
        api = Address(ports.LOOPBACK, kept.ports[API_SERVER])
        site = Site(
            ports=dict(kept.ports),
            bind=ports.LOOPBACK,
            host_template=ports.LOOPBACK,
            files_template=str(layout.files),
            data_template=str(layout.data),
            etcd_version=kept.etcd_version,
            member="etcd-0",
            users=api,
            nodes=api,
            aliases=("localhost",),
        )
        return site if spec.platform.local is None else _with_local_network(site)

    def inherit(self, wanted: Mapping[str, int]) -> "ClusterFolder":
        """Move to a predecessor's ports."""
        for name, port in wanted.items():
            if self._kept.ports.get(name, port) != port:
                self._kept.ports[name] = ports.claim(self.path, port)
        return self

    def programs(self, workloads: Sequence[Workload]) -> list[Program]:
        return [self._program(workload) for workload in workloads if not workload.stopped]

    def _program(self, workload: Workload) -> Program:
        assert workload.probe, "only pods run a bare image"
        command, release = self._command(workload)
        for path, content in workload.seeds.items():
            seeding.plant(Path(path), content)
        return Program(
            name=workload.name,
            fingerprint=digest([workload.fingerprint(), command, release]),
            command=[*command, *workload.command_line()],
            env={**_own_env(workload), **workload.env, **workload.start_env},
            files=workload.all_files(),
            probe=workload.probe,
            after=list(workload.after),
            patient=workload.patient,
            cleans_up=workload.cleans_up,
        )

    def _command(self, workload: Workload) -> tuple[list[str], str]:
        if workload.program == "hostplane":
            return OWN_COMMAND, __version__
        if workload.program.startswith(_OWN_MODULE):
            return [sys.executable, "-Pm", workload.program], __version__
        if workload.program == "etcd":
            return [self._kept.etcd_path], ""
        if found := catalog.find(workload.program, workload.version):
            return [str(found.path)], ""
        raise BlockedError(reasons.PROGRAMS_MISSING, f"{workload.program} {workload.version} is not on this machine")

    def _choose_etcd(self, offered: catalog.Found) -> None:
        """etcd opens only the data of its own minor version or the one before, so a cluster stays on the one it has."""
        kept = self._kept
        step = versions.numbers(offered.version)[1] - versions.numbers(kept.etcd_version or offered.version)[1]
        if step == 0 or (step == 1 and not Path(kept.etcd_path).exists()):
            kept.etcd_path, kept.etcd_version = str(offered.path), offered.version
        elif not Path(kept.etcd_path).exists():
            raise BlockedError(
                reasons.PROGRAMS_MISSING,
                f"{kept.etcd_path} is gone, and etcd {offered.version} cannot open the data of {kept.etcd_version}: "
                "name a folder with that version in HOSTPLANE_PROGRAMS and run `hostplane up`",
            )


def _with_local_network(site: Site) -> Site:
    gateway = Address(local_settings.GATEWAY, local_settings.API_PORT)
    # From the API server's working folder, because a socket's path may have only 107 bytes.
    socket = Folder(Path(".."), local_settings.NAME).data / local_settings.EGRESS_SOCKET
    return replace(site, nodes=gateway, pods=gateway, egress="HTTPConnect", egress_socket=str(socket))


def _own_env(workload: Workload) -> dict[str, str]:
    """A module of ours finds programs where we do."""
    if not workload.program.startswith(_OWN_MODULE):
        return {}
    return {"HOSTPLANE_CACHE": str(catalog.cache_folder()), "HOSTPLANE_PROGRAMS": os.getenv("HOSTPLANE_PROGRAMS", "")}
