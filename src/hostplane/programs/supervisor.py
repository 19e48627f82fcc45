"""The daemon that runs every program of one home: `python -m hostplane.programs.supervisor HOME [--owner PID]`.

Programs outlive it, and the next one adopts them. Its clients are in `supervision`.
"""

import argparse
import asyncio
import logging
import os
import shutil
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgspec

from hostplane import files
from hostplane.errors import HostplaneError
from hostplane.programs import processes
from hostplane.programs.group import STORED, GroupKeeper
from hostplane.programs.keeper import GRACE
from hostplane.programs.supervision import LOCK, MAX_LINE, Answer, Request, groups_folder, socket_path

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._groups: dict[str, GroupKeeper] = {}
        self._watchers: dict[str, set[asyncio.StreamWriter]] = defaultdict(set)
        self._stopping = asyncio.Event()

    async def run(self, owner: int | None, *, disposable: bool) -> None:
        """Until it is told to stop, or its owner ends."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._stopping.set)
        following = asyncio.create_task(self._follow(owner)) if owner else None
        await self._resume()
        with socket_path(self._home) as path:
            server = await asyncio.start_unix_server(self._serve, path, limit=MAX_LINE)
        await self._stopping.wait()
        await asyncio.gather(*(group.stop(0 if disposable else GRACE) for group in self._groups.values()))
        if disposable:
            shutil.rmtree(self._home)
        server.close()
        if following:
            following.cancel()

    async def _follow(self, owner: int) -> None:
        with suppress(ProcessLookupError):
            await processes.Process(owner).ended.wait()
        self._stopping.set()

    async def _resume(self) -> None:
        root = files.private_folder(groups_folder(self._home))
        survivors = {folder: (fingerprint, process) for folder, fingerprint, process in processes.survivors(root)}
        for stored in sorted(root.glob(f"*/{STORED}")):
            try:
                self._group(stored.parent.name).resume(survivors)
            except HostplaneError as error:
                log.error("%s", error)
        await asyncio.gather(*(process.stop(GRACE) for _, process in survivors.values()))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, msgspec.DecodeError):
            request = msgspec.json.decode(await reader.readline(), type=Request)
            if request.verb == "watch":
                await self._watch(request.group, reader, writer)
            elif request.verb == "stop":
                self._stopping.set()
                await reader.read()  # the connection closes when we have ended, which is the answer
            else:
                writer.write(msgspec.json.encode(await self._change(request)) + b"\n")
                await writer.drain()
        writer.close()

    async def _change(self, request: Request) -> Answer:
        if self._stopping.is_set():
            return Answer(error="the supervisor is stopping")
        try:
            if request.verb == "put":
                await self._group(request.group).put(request.programs)
            else:
                await self._group(request.group).remove()
                self._groups.pop(request.group, None)
        except (OSError, HostplaneError) as error:
            return Answer(error=str(error))
        return self._states([request.group])

    async def _watch(self, group: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._watchers[group].add(writer)
        try:
            writer.write(msgspec.json.encode(self._states([group] if group else list(self._groups))) + b"\n")
            await reader.read()
        finally:
            self._watchers[group].discard(writer)

    def _group(self, name: str) -> GroupKeeper:
        if name not in self._groups:
            self._groups[name] = GroupKeeper(groups_folder(self._home) / name, lambda: self._announce(name))
        return self._groups[name]

    def _announce(self, group: str) -> None:
        line = msgspec.json.encode(self._states([group])) + b"\n"
        for writer in self._watchers[""] | self._watchers.get(group, set()):
            writer.write(line)

    def _states(self, names: list[str]) -> Answer:
        return Answer({name: self._groups[name].states() if name in self._groups else {} for name in names})


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("home", type=Path)
    parser.add_argument("--owner", type=int, help="stop every program when this process ends")
    parser.add_argument("--disposable", action="store_true", help="delete the home after stopping")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if files.try_lock(os.open(options.home / LOCK, os.O_CREAT | os.O_RDWR, 0o600)):
        loop = asyncio.new_event_loop()  # not asyncio.run, which would close the connections before the lock is free
        loop.run_until_complete(Supervisor(options.home).run(options.owner, disposable=options.disposable))
        os._exit(0)


if __name__ == "__main__":
    main()
