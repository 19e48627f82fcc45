"""The same programs started by hand, as the baseline. Their keys are made before the clock starts."""

import asyncio
import subprocess
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import psutil

from hostplane.api import versions
from hostplane.errors import HostplaneError
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.pki import certificates
from hostplane.programs import catalog
from hostplane.runtimes.processes import ports
from hostplane.runtimes.processes.limits import CONTROL_PLANE

TUNED = {
    "etcd": ["--heartbeat-interval=10", "--election-timeout=50"],
    "kube-controller-manager": ["--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"],
    "kube-scheduler": ["--leader-elect=false"],
}


class ByHand:
    def __init__(self, folder, programs, tuned):
        self.folder, self.programs, self.tuned = folder, programs, tuned
        self.processes = {}
        self.etcd_port, self.peer_port, self.api_port = (ports.claim(folder) for _ in range(3))
        authority, signing = certificates.new_authority("by-hand"), certificates.new_key()
        pair = certificates.issue(authority, "admin", groups=["system:masters"], hosts=["127.0.0.1"])
        self.config = Config(f"https://127.0.0.1:{self.api_port}", authority.certificate, pair.certificate, pair.key)
        contents = {
            "ca.crt": authority.certificate,
            "ca.key": authority.key,
            "all.pem": pair.certificate + pair.key,
            "sa.key": signing,
            "sa.pub": certificates.public_key(signing),
            "kubeconfig": self.config.kubeconfig("by-hand"),
        }
        for name, content in contents.items():
            (folder / name).write_text(content)

    async def bring_up(self, client):
        """Until ServiceAccount `default` exists. Stock waits for etcd as a script would; tuned only where it must."""
        self.start("etcd")
        if not self.tuned:
            async with Client(Config(f"https://127.0.0.1:{self.etcd_port}", *self._identity())) as etcd:
                await answers(etcd, "/health")
        await self.start_api_server(client)
        self.start("kube-controller-manager")
        self.start("kube-scheduler")
        await waiting.until(client, kinds.SERVICE_ACCOUNT, "default", "default")

    async def start_api_server(self, client):
        self.start("kube-apiserver")
        await answers(client, "/readyz")

    def start(self, name):
        command = [self.programs[name].path, *self._flags()[name].split(), *TUNED.get(name, []) * self.tuned]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes[name] = subprocess.Popen(command, cwd=self.folder, **quiet)

    def kill(self, *names):
        for process in [self.processes.pop(name) for name in names or list(self.processes)]:
            process.kill()
            process.wait()

    def _identity(self):
        return self.config.ca, self.config.certificate, self.config.key

    def _flags(self):
        etcd, peer = f"https://127.0.0.1:{self.etcd_port}", f"http://127.0.0.1:{self.peer_port}"
        return {
            "etcd": f"""--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}
                --cert-file=all.pem --key-file=all.pem --trusted-ca-file=ca.crt --client-cert-auth""",
            "kube-apiserver": f"""--etcd-servers={etcd} --etcd-cafile=ca.crt --etcd-certfile=all.pem
                --etcd-keyfile=all.pem --bind-address=127.0.0.1 --secure-port={self.api_port} --tls-cert-file=all.pem
                --tls-private-key-file=all.pem --client-ca-file=ca.crt --authorization-mode=Node,RBAC
                --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=sa.pub
                --service-account-signing-key-file=sa.key --service-cluster-ip-range=10.96.0.0/16
                --advertise-address=127.0.0.1 --endpoint-reconciler-type=none""",
            "kube-controller-manager": """--kubeconfig=kubeconfig --secure-port=0 --use-service-account-credentials
                --service-account-private-key-file=sa.key --root-ca-file=ca.crt --cluster-signing-cert-file=ca.crt
                --cluster-signing-key-file=ca.key --flex-volume-plugin-dir=plugins""",
            "kube-scheduler": "--kubeconfig=kubeconfig --secure-port=0",
        }


@asynccontextmanager
async def cluster(*, tuned, version=versions.DEFAULT):
    """A running cluster, a client for it, and the seconds that it took."""
    programs = await catalog.ensure(CONTROL_PLANE, versions.resolve(version))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        made = ByHand(Path(folder), programs, tuned)
        stack.callback(made.kill)
        async with Client(made.config) as client:
            began = time.perf_counter()
            await made.bring_up(client)
            yield made, client, time.perf_counter() - began


async def start_seconds(*, tuned):
    async with cluster(tuned=tuned) as (_, _, seconds):
        return seconds


async def answers(client, path):
    while True:
        try:
            return await client.send("GET", path)
        except HostplaneError:
            await asyncio.sleep(0.02)


def anonymous_mib(pids):
    return sum((info := psutil.Process(pid).memory_info()).rss - info.shared for pid in pids) / 2**20
