"""The `hostplane` command as a user runs it, with a home of its own."""

import asyncio
import json
import os
import re
import secrets
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from hostplane import documents
from hostplane.api.cluster import HCP
from hostplane.kube import config
from hostplane.kube.client import Client
from hostplane.management.home import MANAGEMENT, OPERATOR
from hostplane.programs.supervision import Supervision
from hostplane.runtimes.runtime import id_of
from tests.support.waiting import eventually

PROGRAM = str(Path(sys.executable).with_name("hostplane"))


@dataclass
class Result:
    status: int
    out: str
    err: str


class Hostplane:
    """Its programs end with this process, however that ends. With `kubeconfig`, commands go to that cluster."""

    def __init__(self, home, kubeconfig=None, **env):
        self.home, self.kubeconfig = home, kubeconfig
        self.env = {**os.environ, "HOSTPLANE_HOME": str(home), "HOSTPLANE_OWNER_PID": str(os.getpid()), **env}
        self.supervision = Supervision(home)

    def argv(self, *arguments):
        return [PROGRAM, *([f"--kubeconfig={self.kubeconfig}"] if self.kubeconfig else []), *map(str, arguments)]

    async def attempt(self, *arguments, stdin=""):
        options = {"input": stdin, "env": self.env, "capture_output": True, "text": True, "timeout": 280}
        done = await asyncio.to_thread(subprocess.run, self.argv(*arguments), **options)
        assert "Traceback" not in done.stderr, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    async def __call__(self, *arguments, stdin=""):
        """The output of a command that must succeed."""
        result = await self.attempt(*arguments, stdin=stdin)
        assert result.status == 0, f"hostplane {arguments} gave {result.status}: {result.err}"
        return result.out

    async def apply(self, name, *arguments, **spec):
        return await self("apply", "-f", "-", *arguments, stdin=manifest(name, **spec))

    async def resource(self, name):
        return json.loads(await self("status", name, "-o", "json"))

    async def group(self, name):
        """The cluster's id, which names its folder and its group of programs."""
        return id_of((await self.resource(name))["status"]["namespace"])

    async def programs(self, name):
        """What the supervisor says of each of the cluster's processes."""
        return await self.supervision.states(await self.group(name))

    async def metrics(self):
        """The embedded operator's."""
        port = json.loads((self.home / "clusters" / MANAGEMENT / "site.json").read_text())["ports"][OPERATOR]
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as answer:
            return await answer.text()

    async def passes(self):
        return sum(map(float, re.findall(r"^hostplane_reconcile_seconds_count\S+ (\S+)", await self.metrics(), re.M)))

    async def kill_operator(self):
        """SIGKILL it, and wait until the next one is at work."""

        async def state():
            return (await self.supervision.states(MANAGEMENT))[OPERATOR]

        async def pid_at_work(other_than=0):
            now = await state()
            return now.ready and now.pid != other_than and now.pid

        os.kill(killed := await eventually(pid_at_work), signal.SIGKILL)
        await eventually(lambda: pid_at_work(killed))

    async def config(self, name=None, *options):
        """An administrator's access to that cluster, or to the management cluster."""
        return config.parse((await self("kubeconfig", name or "--management", *options)).encode(), "kubeconfig")

    @asynccontextmanager
    async def client(self, name=None, *options):
        async with Client(await self.config(name, *options), agent="test") as client:
            client.learn(HCP)
            yield client

    @asynccontextmanager
    async def cluster(self, *arguments, **spec):
        """A new cluster's name. It is deleted afterwards."""
        name = f"test-{secrets.token_hex(3)}"
        try:
            await self.apply(name, *arguments, **spec)
            yield name
        finally:
            await self.attempt("delete", name, "--yes")


def manifest(name, **spec):
    return documents.dump(HCP.new(name, spec=spec))
