"""A management cluster with one real node, kube-proxy, CoreDNS and a default StorageClass."""

import asyncio
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.objects import dig
from hostplane.kube.tasks import alongside, settle
from hostplane.machines.node import network
from tests.lab import control_plane, hosted, images, layout, manifests, nodes, storage
from tests.support.programs import run
from tests.support.waiting import eventually

NODE_NAME = "management"
INSTALL_OPTIONS = (
    f"--image={images.OPERATOR}",
    f"--registry={images.REGISTRY}",
    f"--allow-image={images.REGISTRY}/*",
)
"""What `hostplane install` is given in the lab. The operator has its default rights, so a missing one shows."""


class Lab:
    """The test process reaches its NodePorts (at `node_ip`), ClusterIPs and pod addresses."""

    node_ip = layout.MANAGEMENT_NODE_IP
    endpoint = control_plane.ENDPOINT

    def __init__(self, folder):
        self.folder = folder
        """Keys and logs."""
        self.kubeconfig = folder / "admin.conf"
        self.kube = Client(control_plane.write_keys(folder), agent="lab")
        self.token = f"{secrets.token_hex(3)}.{secrets.token_hex(8)}"
        """Joins a node to this cluster."""
        self.node = nodes.create(NODE_NAME, self.node_ip, pod_cidr=layout.POD_CIDR)
        self._imported = set()

    async def kubectl(self, *arguments, kubeconfig=None, stdin=""):
        """kubectl's output, for this cluster or the one that `kubeconfig` names."""
        options = [f"--kubeconfig={kubeconfig or self.kubeconfig}", f"--cache-dir={self.folder}/kubectl"]
        return await run(images.program("kubectl"), *options, *arguments, stdin=stdin)

    async def import_images(self, *archives):
        """Give the node these archives from `images`, unless it has them."""
        await settle(self.node.import_image(archive) for archive in set(archives) - self._imported)
        self._imported |= set(archives)

    async def import_control_plane(self, version):
        """For "1.32" or "1.33". The node has 1.34 from the start."""
        await self.import_images(*await asyncio.to_thread(images.control_plane, version))

    async def until(self, kind, name, namespace="", *, holds=bool):
        """The object, once it exists and `holds`."""
        return await hosted.until(self.kube, kind, name, namespace, holds=holds)

    async def ready(self, kind, name, namespace=""):
        return await hosted.ready(self.kube, kind, name, namespace)

    async def run_pod(self, pod):
        """Run a pod, such as one from `manifests.pod`, to its end, and return its log. A failure raises."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        await self.kube.create(pod)
        ended = await self.until(
            kinds.POD, name, namespace, holds=lambda p: p["status"]["phase"] in ("Succeeded", "Failed")
        )
        log = (await self.kube.send("GET", kinds.POD.path(name, namespace, "log"))).decode()
        if ended["status"]["phase"] == "Failed":
            raise HostplaneError(f"pod {name} failed: {log or ended['status']}")
        return log

    async def volume_folder(self, claim, namespace):
        bound = await self.until(kinds.VOLUME_CLAIM, claim, namespace, holds=lambda c: c["spec"].get("volumeName"))
        return storage.folder_of(bound["spec"]["volumeName"])

    async def wipe_volume(self, claim, namespace):
        """Delete all that the claim's volume holds, even under a running pod."""
        folder = await self.volume_folder(claim, namespace)
        await eventually(lambda: _empty(folder))


def _empty(folder):
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    return True


@asynccontextmanager
async def start():
    """One at a time in a sandbox."""
    folder = layout.folder() / "management"
    folder.mkdir()
    async with AsyncExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        lab = Lab(folder)
        await stack.enter_async_context(lab.kube)
        programs = stack.enter_context(_Programs(folder))
        stack.push_async_callback(lab.node.destroy)
        async with alongside(programs.watch()):
            await _bring_up(lab, programs)
        yield lab


async def _bring_up(lab, programs):
    programs.start("etcd", control_plane.etcd(lab.folder))
    programs.start("kube-apiserver", control_plane.api_server(lab.folder))
    await lab.node.start()
    await lab.import_images(await asyncio.to_thread(images.coredns))
    await settle([_start_cluster(lab, programs), lab.import_control_plane(layout.VERSION)])


async def _start_cluster(lab, programs):
    access = lab.kube.config
    await eventually(lambda: lab.kube.send("GET", "/readyz"))
    await lab.until(kinds.NAMESPACE, "kube-public")
    programs.start("kube-controller-manager", control_plane.controller_manager(lab.folder))
    programs.start("kube-scheduler", control_plane.scheduler(lab.folder))
    programs.start("storage", [sys.executable, "-m", "tests.lab.storage", lab.kubeconfig, NODE_NAME])
    for obj in [*manifests.joining(access, lab.token), *manifests.coredns(), storage.DEFAULT_CLASS]:
        await lab.kube.create(obj)

    # Kubelet backs off for seconds if nobody signs its certificate.
    await lab.until(kinds.SERVICE_ACCOUNT, "default", "default")
    bootstrap = Config(access.server, ca=access.ca, token=lab.token).kubeconfig("lab")
    kubelet = {"clusterDNS": [layout.DNS_IP], "clusterDomain": "cluster.local", "maxPods": 500}
    lab.node.configure_kubelet(bootstrap.encode(), access.ca.encode(), kubelet)
    await lab.until(kinds.NODE, NODE_NAME)
    programs.start("kube-proxy", lab.node.enter(*_kube_proxy(lab)))
    network.ip(f"route replace {cidr} via {lab.node_ip}" for cidr in (layout.POD_CIDR, layout.SERVICE_CIDR))
    await lab.until(kinds.DEPLOYMENT, "coredns", "kube-system", holds=lambda d: dig(d, "status", "readyReplicas"))
    await eventually(lambda: asyncio.to_thread(_accepts, layout.DNS_IP, 53))


def _accepts(host, port):
    with socket.create_connection((host, port), timeout=0.3):
        return True


def _kube_proxy(lab):
    return [
        str(images.program("kube-proxy")),
        f"--kubeconfig={lab.kubeconfig}",
        "--proxy-mode=nftables",
        f"--cluster-cidr={layout.POD_CIDR}",
        "--conntrack-max-per-core=0",  # the table's size is the whole machine's
        "--oom-score-adj=0",
    ]


class _Programs:
    def __init__(self, folder):
        self._folder = folder
        self._running = {}

    def start(self, name, command):
        with (self._folder / f"{name}.log").open("wb") as log:
            self._running[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                cwd=layout.ROOT,
            )

    async def watch(self):
        """Fail as soon as one of them ends."""
        while not (ended := [name for name, process in self._running.items() if process.poll() is not None]):
            await asyncio.sleep(0.2)
        raise HostplaneError(f"{ended[0]} ended: {(self._folder / f'{ended[0]}.log').read_text()[-2000:]}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._running.values():
            process.kill()
            process.wait()
