"""Images of real programs, named and laid out as upstream's are, under the registry `lab.invalid`.

Each function returns a cached OCI archive, for `Node.import_image`. Run as a program, this module fetches all that
they need from the network.
"""

import asyncio
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from hostplane.components.coredns import VERSION as COREDNS_TAG
from hostplane.errors import HostplaneError
from hostplane.programs import catalog, oci
from hostplane.programs.node_requirements import find_program
from tests.lab import layout
from tools import build_image

REGISTRY = "lab.invalid"
PAUSE = f"{REGISTRY}/pause:3.10"
BUSYBOX = f"{REGISTRY}/busybox:1"
ETCD = f"{REGISTRY}/etcd:{layout.ETCD_VERSION}-0"
COREDNS = f"{REGISTRY}/coredns/coredns:v{COREDNS_TAG}"
"""It holds the older CoreDNS that conda-forge has, under the name that hosted clusters ask for."""
OPERATOR = f"{REGISTRY}/hostplane:dev"

CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
_FETCHED = (*CONTROL_PLANE, "kubelet", "kubeadm", "kube-proxy", "kubectl", "coredns", "helm")

_PAUSE_SOURCE = """
#include <signal.h>
#include <unistd.h>
static void leave(int number) { _exit(0); }
int main(void) {
    signal(SIGINT, leave);
    signal(SIGTERM, leave);
    signal(SIGCHLD, SIG_IGN); /* reaps orphans in a pod that shares its PID namespace */
    for (;;) pause();
}
"""


def program(name, version=layout.VERSION):
    """The path of a program that was fetched before the sandbox was sealed."""
    if found := catalog.find(name, layout.full_version(version)):
        return found.path
    raise HostplaneError(f"the lab has no {name} {version}: see KUBERNETES in {layout.__file__}")


def from_programs(name, programs, *, files=None, **config):
    """An image of these programs, in /usr/local/bin, and their libraries.

    `files` adds `oci.Contents`. `config` takes OCI fields, such as `Entrypoint=["/x"]` and `User="65532"`.
    """
    placed = {f"/usr/local/bin/{Path(path).name}": Path(path) for path in programs}
    extra = files or {}
    linked = [path for path in (placed | extra).values() if isinstance(path, Path) and path.is_file()]
    return oci.cached_archive(name, [oci.cached_layer(oci.libraries(linked) | placed | extra)], config)


def control_plane(version=layout.VERSION):
    """The API server, controller manager, scheduler and etcd. Like upstream's, they have no shell."""
    version = layout.full_version(version)
    return [
        *(from_programs(f"{REGISTRY}/{name}:v{version}", [program(name, version)]) for name in CONTROL_PLANE),
        from_programs(ETCD, [layout.ETCD / name for name in ("etcd", "etcdctl", "etcdutl")]),
    ]


def kube_proxy(version=layout.VERSION):
    """Works in nftables and in iptables mode."""
    version = layout.full_version(version)
    extensions = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "xtables")
    files = {f"/usr/sbin/{name}": Path(find_program(name)) for name in ("nft", "conntrack", "xtables-nft-multi")}
    files |= {str(path): path for path in sorted(extensions.glob("*.so"))}
    for command in ("iptables", "ip6tables"):
        files |= {f"/usr/sbin/{command}{verb}": oci.Link("xtables-nft-multi") for verb in ("", "-save", "-restore")}
    return from_programs(f"{REGISTRY}/kube-proxy:v{version}", [program("kube-proxy", version)], files=files)


def coredns():
    files = {"/coredns": program("coredns"), "/usr/local/bin/coredns": oci.Link("/coredns")}
    return from_programs(COREDNS, [], files=files, Entrypoint=["/coredns"])


def busybox():
    path = Path(shutil.which("busybox"))
    applets = subprocess.run([path, "--list"], capture_output=True, text=True, check=True).stdout.split()
    files = {f"/bin/{applet}": oci.Link("busybox") for applet in applets}
    files |= {"/bin/busybox": path, "/etc/passwd": b"root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"}
    return from_programs(BUSYBOX, [], files=files, Cmd=["sh"])


def pause():
    link = oci.remembered(_PAUSE_SOURCE)
    if not link.exists():
        with tempfile.TemporaryDirectory() as scratch:
            built = Path(scratch, "pause")
            subprocess.run(
                ["gcc", "-static", "-Os", "-s", "-xc", "-o", built, "-"], input=_PAUSE_SOURCE.encode(), check=True
            )
            oci.remember(link, oci.layer({"/pause": built}, oci.cache()))
    return oci.cached_archive(PAUSE, [link.resolve()], {"Entrypoint": ["/pause"], "User": "65535:65535"})


async def import_operator(node):
    """Give the node `OPERATOR`, made from the working tree. Called again, it imports the source alone."""
    base = await asyncio.to_thread(build_image.dependency_layer)
    base_name = f"{REGISTRY}/hostplane-dependencies:{base.name[:16]}"
    if base_name not in await node.run("ctr", "--namespace=k8s.io", "images", "list", "--quiet"):
        await node.import_image(await asyncio.to_thread(oci.cached_archive, base_name, [base], {}))
    with tempfile.TemporaryDirectory() as scratch:
        source = await asyncio.to_thread(build_image.source_layer, Path(scratch))
        archive = Path(scratch, "image.tar")
        with archive.open("wb") as file:
            oci.write_archive(file, OPERATOR, [base, source], build_image.CONFIG, omit=[base])
        await node.import_image(archive)
    return OPERATOR


if __name__ == "__main__":
    for each in layout.KUBERNETES.values():
        asyncio.run(catalog.ensure(_FETCHED, each))
    build_image.dependency_layer()
