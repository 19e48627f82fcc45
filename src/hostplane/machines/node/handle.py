"""Create, use and remove a node. Every operation works from the node's folder alone, in any process."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

import msgspec

from hostplane import files
from hostplane.errors import HostplaneError
from hostplane.machines.node import enclosure, kernel, network, settings
from hostplane.machines.node.spec import Folder, NodeSpec, Record
from hostplane.programs import node_requirements

_NAMESPACES = ("--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup")


class Node:
    def __init__(self, folder: Path) -> None:
        self.folder = Folder(folder)
        self._process: subprocess.Popen[bytes] | None = None

    @classmethod
    def create(cls, folder: Path, spec: NodeSpec) -> Self:
        """Write the node's folder and start nothing. A node that is already there keeps its data and routes."""
        missing = node_requirements.missing_requirements()
        given = {"kubelet": spec.kubelet} | ({"kubeadm": spec.kubeadm} if spec.kubeadm else {})
        missing += [path for path in (*given.values(), *spec.image_archives) if not Path(path).is_file()]
        if missing:
            raise HostplaneError(f"a local node needs {', '.join(missing)}")
        programs = given | {
            name: str(node_requirements.find_program(name)) for name in node_requirements.RUNTIME_PROGRAMS
        }
        node = cls(folder)
        exists = node.folder.record.exists()
        node.folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in (node.folder.etc_kubernetes, node.folder.var_lib, node.folder.var_log):
            path.mkdir(exist_ok=True)
        node.folder.write(
            Record(
                spec=msgspec.structs.replace(spec, image_archives=tuple(map(_absolute, spec.image_archives))),
                programs={name: _absolute(path) for name, path in programs.items()},
                cni_plugins=str(node_requirements.find_cni_plugins()),
                routes=node.folder.read().routes if exists else {},
            )
        )
        return node

    @property
    def spec(self) -> NodeSpec:
        return self.folder.read().spec

    @property
    def command(self) -> list[str]:
        """Runs the node in the foreground until SIGTERM, for a supervisor. Run again, it comes back with its data."""
        return [sys.executable, "-Pm", "hostplane.machines.node", str(self.folder.path)]

    @property
    def is_up(self) -> bool:
        """Whether containerd serves, with the spec's images."""
        # PID 1 outlives a killed runner by a moment.
        return bool(enclosure.runner(self.folder.path) and kernel.lock_holder(self.folder.ready_lock))

    async def start(self) -> None:
        """Run the node in the background with no supervisor, and wait until it is up."""
        log = self.folder.var_log / "init.log"
        name = self.spec.name
        if enclosure.runner(self.folder.path) is None:
            with log.open("wb") as output:
                self._process = subprocess.Popen(
                    self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
                )
        while not self.is_up:
            starting = self._process is not None and self._process.poll() is None
            if not starting and enclosure.runner(self.folder.path) is None:
                raise HostplaneError(f"node {name} did not start: {log.read_text().strip()}")
            await asyncio.sleep(0.02)

    def enter(self, *command: str) -> list[str]:
        """A command line that runs `command` inside the node, with the node's PATH."""
        init = kernel.lock_holder(self.folder.ready_lock)
        if init is None:
            raise HostplaneError(f"the node in {self.folder.path} is not running")
        environment = [f"{name}={value}" for name, value in settings.ENVIRONMENT.items()]
        return ["env", "-i", *environment, "nsenter", f"--target={init}", *_NAMESPACES, "--", *command]

    async def run(self, *command: str, stdin: bytes | BinaryIO = b"") -> str:
        """Run a command inside the node and return its output. A failure raises, with its error output."""
        data, source = (stdin, subprocess.PIPE) if isinstance(stdin, bytes) else (None, stdin.fileno())
        process = await asyncio.create_subprocess_exec(
            *self.enter(*command), stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        )
        try:
            output, errors = await process.communicate(data)
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        if process.returncode:
            raise HostplaneError(f"{command[0]} failed on the node: {errors.decode(errors='replace').strip()}")
        return output.decode(errors="replace")

    async def import_image(self, archive: Path) -> None:
        with archive.open("rb") as file:
            await self.run(*settings.IMPORT_IMAGE, stdin=file)

    async def set_routes(self, routes: Mapping[str, str]) -> None:
        """Replace the routes to other nodes' pods (range: node address). They last across restarts."""
        record = self.folder.read()
        commands = network.route_commands(record.routes, routes)
        if self.is_up:
            await self.run("ip", "-batch", "-", stdin="\n".join(commands).encode())
        self.folder.write(msgspec.structs.replace(record, routes=dict(routes)))

    async def join(self, endpoint: str, token: str, ca_cert_hash: str) -> None:
        """Run `kubeadm join`, and return once kubelet has its certificate.

        Kubelet starts by itself when kubeadm has configured it, so a join line given to `run` works too.
        """
        discovery = {"apiServerEndpoint": endpoint, "token": token, "caCertHashes": [ca_cert_hash]}
        config = {
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "JoinConfiguration",
            "discovery": {"bootstrapToken": discovery},
        }
        path = self.folder.etc_kubernetes / "join.json"  # keeps the token off the command line
        files.write_private(path, json.dumps(config).encode())
        try:
            await self.run("kubeadm", "join", f"--config=/etc/kubernetes/{path.name}")
        finally:
            path.unlink(missing_ok=True)

    def configure_kubelet(
        self, bootstrap_kubeconfig: bytes, ca_certificate: bytes, config: Mapping[str, Any], flags: Sequence[str] = ()
    ) -> None:
        """Join without kubeadm: kubelet starts now, or with the node. `config` holds KubeletConfiguration fields."""
        defaults = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/pki/ca.crt"}},
            "rotateCertificates": True,
        }
        etc, lib = self.folder.etc_kubernetes, self.folder.var_lib
        for path, content in {
            etc / "bootstrap-kubelet.conf": bootstrap_kubeconfig,
            etc / "pki/ca.crt": ca_certificate,
            lib / Path(settings.KUBELET_CONFIG).relative_to("/var/lib"): json.dumps({**defaults, **config}).encode(),
            lib / Path(settings.KUBELET_FLAGS).relative_to("/var/lib"): settings.flags_file(flags).encode(),
        }.items():
            path.parent.mkdir(exist_ok=True)
            files.write_private(path, content)

    async def stop(self) -> None:
        """End the node and its pods, and keep its data. Also clears up after a crash."""
        await asyncio.to_thread(self._stop)

    def _stop(self) -> None:
        if self._process:
            self._process.terminate()  # it may be too young to hold its lock
        enclosure.stop(self.folder.path)
        if self._process:
            self._process.wait()
            self._process = None
        if enclosure.runner(self.folder.path) is None:  # else a supervisor has started it again
            enclosure.release(self.folder.path)
            self.disconnect()

    def disconnect(self) -> None:
        """Take it off its bridge. This must be called in the bridge's network namespace."""
        network.disconnect(self.folder.path)

    async def destroy(self) -> None:
        """Stop the node and delete its folder. Safe to repeat, and to resume."""
        if not self.folder.path.exists():
            return
        # Without its record the node cannot be restarted, and the new name shows whose folder this is.
        tombstone = self.folder.path / "destroyed.json"
        if self.folder.record.exists():
            self.folder.record.rename(tombstone)
        await self.stop()
        if tombstone.exists():
            await asyncio.to_thread(_empty, self.folder.path, last=tombstone)
        if any(self.folder.path.iterdir()):
            raise HostplaneError(f"there is no node in {self.folder.path}")
        self.folder.path.rmdir()


def _absolute(path: str) -> str:
    return str(Path(path).resolve())


def _empty(folder: Path, last: Path) -> None:
    for path in sorted(folder.iterdir(), key=last.__eq__):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
