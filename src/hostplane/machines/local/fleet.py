"""A cluster's machines: a folder each, and a node that is kept running."""

import asyncio
import logging
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from hostplane import files
from hostplane.errors import HostplaneError
from hostplane.kube.tasks import settle
from hostplane.machines.local import addresses, runner
from hostplane.machines.local.network import Network
from hostplane.machines.local.protocol import Order
from hostplane.machines.local.store import Store
from hostplane.machines.node import Node
from hostplane.programs import catalog, logs

log = logging.getLogger(__name__)

_UNFINISHED = ".unfinished"
_RETRY_SECONDS = 5
_IMPORTS_AT_ONCE = 4


class Machine:
    """Boots the node, and again whenever it ends."""

    def __init__(self, node: Node, network: Network) -> None:
        self.node, self.spec = node, node.spec
        self._problem: str | None = None
        self._tried = asyncio.Event()
        self._task = asyncio.create_task(self._keep(network))

    async def up(self) -> None:
        """Wait for the boot that is under way, and fail with its cause."""
        await self._tried.wait()
        if self._problem:
            raise HostplaneError(self._problem)

    async def stop(self) -> None:
        if not self._task.cancelling():
            self._task.cancel()
        self._problem = f"{self.spec.name} is stopping"
        self._tried.set()
        await asyncio.wait([self._task])
        await self.node.stop()  # the task may not have begun

    async def _keep(self, network: Network) -> None:
        while True:
            self._tried.clear()
            try:
                Node.create(self.node.folder.path, self.spec)  # the host's programs may have moved
                async with runner.running(self.node, network) as process:
                    self._problem = None
                    self._tried.set()
                    await process.ended.wait()
                    self._tried.clear()
                    log.warning("%s %s; starting it again", self.spec.name, process.ending)
            except (HostplaneError, OSError) as error:
                log.error("%s", error)
                self._problem = str(error)
                self._tried.set()
                await asyncio.sleep(_RETRY_SECONDS)


class Fleet:
    def __init__(self, path: Path, network: Network, store: Store, changed: Callable[[], None]) -> None:
        self.machines: dict[str, Machine] = {}
        """By the uid of the Machine, which also names the folder."""
        self._path, self._network, self._store, self._changed = files.private_folder(path), network, store, changed
        self._busy: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._adding = asyncio.Lock()

    async def resume(self) -> None:
        for folder in sorted(self._path.iterdir()):
            node = Node(folder)
            if folder.suffix == _UNFINISHED or not node.folder.record.exists():
                await _discard(node)
            else:
                self.machines[folder.name] = Machine(node, self._network)
        self._changed()

    async def stop(self) -> None:
        await settle(machine.stop() for machine in self.machines.values())

    async def create(self, uid: str, order: Order) -> Machine:
        async with self._busy[uid]:
            if uid not in self.machines:
                kubelet = (await catalog.ensure(["kubelet"], order.version))["kubelet"].path
                async with self._adding:
                    self.machines[uid] = Machine(await self._make(uid, order, kubelet), self._network)
                self._changed()
            await self.machines[uid].up()
            return self.machines[uid]

    async def delete(self, uid: str) -> None:
        async with self._busy[uid]:
            if machine := self.machines.get(uid):
                await machine.stop()  # its address stays taken until it is silent
                del self.machines[uid]
                self._changed()
            await _discard(Node(self._path / uid))

    async def load(self, archive: Path) -> None:
        """Into the machines that there are, and those that come later."""
        async with self._adding:
            await self._store.add(archive)
            present = list(self.machines)
        turns = asyncio.Semaphore(_IMPORTS_AT_ONCE)

        async def give(uid: str) -> None:
            async with turns, self._busy[uid]:
                if machine := self.machines.get(uid):
                    await machine.up()
                    await machine.node.import_image(archive)

        await settle(map(give, present))

    async def maintain(self) -> None:
        """Until cancelled: keep logs short, and follow an upgrade with the add-ons' images."""
        while True:
            try:
                for node in [machine.node for machine in self.machines.values() if machine.node.is_up]:
                    for path in node.folder.var_log.glob("*.log"):
                        logs.rotate(path)
                    if self._store.lacks_add_ons(node):
                        await self._store.renew_add_ons(node)
                await self._store.prepare()
            except (HostplaneError, OSError) as error:
                log.error("%s", error)
                await asyncio.sleep(30)
            await asyncio.sleep(1)

    async def _make(self, uid: str, order: Order, kubelet: Path) -> Node:
        """Under another name until it is whole."""
        draft = self._path / f"{uid}{_UNFINISHED}"
        address = addresses.allocate({machine.spec.ip for machine in self.machines.values()})
        try:
            node = Node.create(draft, runner.spec(order.name, address, kubelet))
            node.configure_kubelet(order.kubeconfig.encode(), order.ca.encode(), order.configuration, order.flags)
            await self._store.fill(node)
            made = draft.rename(self._path / uid)
        finally:
            await _discard(Node(draft))
        files.flush(self._path)
        return Node(made)


async def _discard(node: Node) -> None:
    """The record goes first, so that a half removed machine is never started."""
    if node.folder.path.exists():
        node.folder.record.unlink(missing_ok=True)
        await node.stop()
        await asyncio.to_thread(shutil.rmtree, node.folder.path)
