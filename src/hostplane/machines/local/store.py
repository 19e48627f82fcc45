"""A cluster's images, unpacked once, in a node that has no kubelet and runs only while it takes one in.

A new machine starts from hard links to its files, so it has every image at once and takes no more disk for them.
"""

import asyncio
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from hostplane import files
from hostplane.components.local_settings import AddOns
from hostplane.errors import HostplaneError
from hostplane.kube.applier import digest
from hostplane.machines.local import add_ons, addresses, runner
from hostplane.machines.local.network import Network
from hostplane.machines.node import Node
from hostplane.programs import catalog, oci

_HELD = "hostplane-add-ons.json"


class Store:
    def __init__(self, path: Path, network: Network, wanted: Path) -> None:
        """`wanted` is the file with the cluster's AddOns, which changes with its version."""
        self._node, self._network, self._wanted = Node(path), network, wanted
        self._lock = asyncio.Lock()

    async def prepare(self) -> None:
        """Make sure that it holds the add-ons."""
        async with self._lock:
            if not self.lacks_add_ons(self._node):
                return
            archives = await add_ons.archives(wanted := self._add_ons())
            await self._define()
            # Clusters begin alike, so only the first on this machine pays for unpacking.
            containerd = Path(self._node.folder.read().programs["containerd"]).stat()
            seed = oci.cache() / f"unpacked-{digest([[each.name for each in archives], containerd.st_mtime_ns])}"
            is_new = not _root(self._node).exists()
            if is_new and seed.exists():
                await asyncio.to_thread(_clone, seed, _root(self._node))
                return
            await self._import(archives)
            _note(self._node, wanted)
            if is_new:
                await asyncio.to_thread(_clone, _root(self._node), seed)

    async def add(self, archive: Path) -> None:
        await self.prepare()
        async with self._lock:
            await self._define()
            await self._import([archive])

    async def fill(self, node: Node) -> None:
        """Give all the images to a node that has never run."""
        await self.prepare()
        async with self._lock:
            await self._node.stop()  # a killed program may have left it writing
            await asyncio.to_thread(_clone, _root(self._node), _root(node))

    def lacks_add_ons(self, node: Node) -> bool:
        held = _root(node) / _HELD
        return not held.exists() or msgspec.json.decode(held.read_bytes(), type=AddOns) != self._add_ons()

    async def renew_add_ons(self, node: Node) -> None:
        """On a node that is up."""
        for archive in await add_ons.archives(wanted := self._add_ons()):
            await node.import_image(archive)
        _note(node, wanted)

    def _add_ons(self) -> AddOns:
        return msgspec.json.decode(self._wanted.read_bytes(), type=AddOns)

    async def _define(self) -> None:
        kubelet = (await catalog.ensure(["kubelet"], self._add_ons().version))["kubelet"].path
        Node.create(self._node.folder.path, runner.spec("images", addresses.IMAGE_STORE, kubelet))

    async def _import(self, archives: Sequence[Path]) -> None:
        async with runner.running(self._node, self._network):
            for archive in archives:
                await self._node.import_image(archive)
            await self._node.run("sync", "--file-system", "/var/lib")  # containerd does not flush what it unpacks


def _root(node: Node) -> Path:
    return node.folder.var_lib / "containerd"


def _note(node: Node, held: AddOns) -> None:
    files.write_private(_root(node) / _HELD, msgspec.json.encode(held))


def _clone(source: Path, target: Path) -> None:
    """containerd changes no file in place but its databases. The target appears whole, unless it already has."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        copy = Path(scratch, "copy")
        if _copy(source, copy, "--link"):
            shutil.rmtree(copy, ignore_errors=True)  # links cannot cross file systems
            if problem := _copy(source, copy, "--reflink=auto"):
                raise HostplaneError(f"cannot copy the images: {problem}")
            subprocess.run(["sync", "--file-system", copy], check=False)
        for database in list(copy.glob("*/*.db")):
            with database.open("rb") as linked, files.replacing(database) as own:
                shutil.copyfileobj(linked, own)
        try:
            copy.rename(target)
        except OSError:
            if not target.exists():
                raise


def _copy(source: Path, target: Path, how: str) -> str:
    """What went wrong, if anything. Layers hold owners, devices and attributes, which shutil would lose."""
    result = subprocess.run(["cp", "--archive", how, source, target], capture_output=True, text=True)
    return result.stderr.partition("\n")[0] or "cp was killed" if result.returncode else ""
