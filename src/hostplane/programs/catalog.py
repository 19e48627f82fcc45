"""Finding upstream's programs: in the user's own folders, in the cache, or else on conda-forge."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from hostplane.errors import HostplaneError

Progress = Callable[[str, int, int], None]
"""Gets the name of a download, the bytes that have arrived and the bytes in all."""


@dataclass(frozen=True)
class Package:
    name: str
    version: str = ""  # empty: that of Kubernetes

    @property
    def folder(self) -> Path:
        return cache_folder() / "programs" / f"{self.name}-{self.version}"


_PACKAGES = {
    **dict.fromkeys(("kube-apiserver", "kube-controller-manager", "kube-scheduler"), Package("kubernetes-server")),
    **dict.fromkeys(("kubelet", "kubeadm", "kube-proxy"), Package("kubernetes-node")),
    "kubectl": Package("kubernetes-client"),
    **dict.fromkeys(("etcd", "etcdctl"), Package("etcd", "3.4.16")),
    "helm": Package("kubernetes-helm", "4.2.0"),
    "coredns": Package("coredns", "1.8.4"),
}
_VERSION_ARGUMENTS = {
    "kubectl": ["version", "--client"],
    "kubeadm": ["version", "--output=short"],
    "helm": ["version", "--short"],
    "etcdctl": ["version"],
}


@dataclass(frozen=True)
class Found:
    path: Path
    version: str


def cache_folder() -> Path:
    return Path(os.environ.get("HOSTPLANE_CACHE") or platformdirs.user_cache_dir("hostplane")).absolute()


def supplied(program: str) -> list[Found]:
    """The copies in the folders that HOSTPLANE_PROGRAMS names, in its order."""
    folders = filter(None, os.environ.get("HOSTPLANE_PROGRAMS", "").split(os.pathsep))
    paths = [Path(path).absolute() for folder in folders if (path := shutil.which(program, path=folder))]
    return [Found(path, _version_of(path, path.stat().st_mtime_ns)) for path in paths]


def find(program: str, kubernetes: str = "") -> Found | None:
    """The program, if it needs no fetching. Those of Kubernetes must have the exact version `kubernetes`."""
    package = _package(program, kubernetes)
    for own in supplied(program):
        if _PACKAGES[program].version or own.version == kubernetes:
            return own
    path = package.folder / "bin" / program
    return Found(path, package.version) if path.exists() else None


async def ensure(programs: Iterable[str], kubernetes: str = "", progress: Progress | None = None) -> dict[str, Found]:
    """The programs by name, fetching those that are missing."""
    found = {program: find(program, kubernetes) for program in programs}
    if missing := {_package(program, kubernetes) for program, copy in found.items() if not copy}:
        from hostplane.programs import fetching  # rattler is large, and rarely needed

        await asyncio.gather(*(fetching.fetch(each.name, each.version, each.folder, progress) for each in missing))
    return {program: copy or _fetched(program, kubernetes) for program, copy in found.items()}


async def kubectl(kubernetes: str, progress: Progress | None = None) -> Path:
    """The user's own will do whatever its version, as it need only be near the cluster's."""
    return (supplied("kubectl") or [(await ensure(["kubectl"], kubernetes, progress))["kubectl"]])[0].path


def _fetched(program: str, kubernetes: str) -> Found:
    if copy := find(program, kubernetes):
        return copy
    raise HostplaneError(f"{_package(program, kubernetes).folder} lacks {program}: remove that folder and try again")


def _package(program: str, kubernetes: str) -> Package:
    package = _PACKAGES[program]
    return package if package.version else Package(package.name, kubernetes)


@cache
def _version_of(path: Path, _modified: int) -> str:
    try:
        command = [str(path), *_VERSION_ARGUMENTS.get(path.name, ["--version"])]
        output = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostplaneError(f"cannot run {path}: {error}") from None
    if version := re.search(r"\d+\.\d+\.\d+", output):
        return version[0]
    raise HostplaneError(f"{path} does not tell its version")
