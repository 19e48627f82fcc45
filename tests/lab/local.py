"""What the tests and the benchmark of local workers share."""

import json
import subprocess
import sys
from base64 import b64encode
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from hostplane.components.local_settings import NAME
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.objects import is_true
from hostplane.machines.node import Node, cgroups, enclosure, kernel, settings
from hostplane.pki import certificates
from hostplane.programs import logs
from tests.lab import images, layout
from tests.support.command import Hostplane
from tests.support.programs import run

HOST_NAME = "host.test"
"""The sandbox's own address, as its resolver gives it."""

_RESOLVER = "127.0.0.53"

_SERVER = """
import http.server, json, ssl, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(answer(self)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET
server, tls = http.server.ThreadingHTTPServer(("", 8443), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1])
if clients := sys.argv[2]:
    tls.load_verify_locations(cadata=clients)
    tls.verify_mode = ssl.CERT_REQUIRED
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print("serving", flush=True)
server.serve_forever()
"""


@contextmanager
def own_resolver():
    """Workers pass queries to the host's resolver. In the block that is one of ours, on loopback as systemd's is."""
    folder = layout.folder()
    (folder / "Corefile").write_text(f".:53 {{\nbind {_RESOLVER}\nhosts {{\n{layout.HOST_IP} {HOST_NAME}\n}}\n}}\n")
    (folder / "resolv.conf").write_text(f"nameserver {_RESOLVER}\n")
    target = Path("/etc/resolv.conf").resolve()
    if not target.exists():  # it leads into /run, which is the sandbox's own
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    kernel.mount(folder / "resolv.conf", target, flags=kernel.BIND)
    with subprocess.Popen([images.program("coredns"), "-quiet"], cwd=folder) as server:
        try:
            yield
        finally:
            server.kill()
            kernel.unmount_tree(str(target))


def pod_spec(script, container=None, **spec):
    own = {"name": "main", "image": images.BUSYBOX, "command": ["sh", "-c", script]} | (container or {})
    return {"containers": [own], "terminationGracePeriodSeconds": 1} | spec


def pod(name, script, container=None, **spec):
    return kinds.POD.new(name, "default", metadata={"labels": {"app": name}}, spec=pod_spec(script, container, **spec))


def service(name, port, target):
    spec = {"selector": {"app": name}, "ports": [{"port": port, "targetPort": target}]}
    return kinds.SERVICE.new(name, "default", spec=spec)


def serving_pem(authority, host, path):
    pair = certificates.issue(authority, host, hosts=[host], client=False)
    path.write_text(pair.certificate + pair.key)
    return str(path)


async def host_state():
    sysctls = [*settings.HOST_WIDE_SYSCTLS, "net/ipv4/ip_forward", "net/netfilter/nf_conntrack_max"]
    living = [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"]]
    return {
        "helpers": {each.pid for each in living if {"slirp4netns", "kubelet", "containerd"} & {each.name()}},
        "namespaces": {Path(f"/proc/{each.pid}/ns/{kind}").readlink() for each in living for kind in ("net", "mnt")},
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "links": {link["ifname"] for link in json.loads(await run("ip", "-json", "link"))},
        "routes": await run("ip", "route"),
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in sysctls},
        "firewall": await run("nft", "list", "ruleset"),
    }


@dataclass
class Demo:
    hostplane: Hostplane
    kube: Client
    data: Path
    host_before: dict
    cgroups: set

    def nodes(self):
        """Their cgroups are noted, to be looked for at the end."""
        folders = [path.parent for path in sorted(self.data.glob("machines/*/node.json"))]
        for folder in (*folders, self.data / "images"):
            self.cgroups |= {group.path for group in cgroups.plan(f"hostplane-{enclosure.identity(folder)}")}
        return [Node(folder) for folder in folders]

    def inits(self):
        return [kernel.lock_holder(node.folder.ready_lock) for node in self.nodes()]

    async def start(self, manifest):
        await self.kube.create(manifest)
        name = manifest["metadata"]["name"]
        return await waiting.until(self.kube, kinds.POD, name, "default", holds=lambda live: is_true(live, "Ready"))

    async def shell(self, name, script):
        return (await self.hostplane("kubectl", "demo", "--", "exec", name, "--", "sh", "-c", script)).strip()

    async def serve(self, name, code, folder, clients=""):
        """A pod and a Service that answer HTTPS with the `answer(request)` of `code`. Gives their caBundle.

        With `clients`, callers need a certificate from that authority.
        """
        authority = certificates.new_authority(name)
        pem = serving_pem(authority, f"{name}.default.svc", folder / f"{name}.pem")
        container = {
            "command": ["chroot", "/host", sys.executable, "-c", code + _SERVER, pem, clients],
            "volumeMounts": [{"name": "host", "mountPath": "/host", "readOnly": True}],
        }
        await self.kube.create(service(name, 443, 8443))
        await self.start(pod(name, "", container, volumes=[{"name": "host", "hostPath": {"path": "/"}}]))
        return b64encode(authority.certificate.encode()).decode()

    async def assert_host_is_as_before(self):
        assert not [path for path in self.cgroups if path.exists()]
        assert await host_state() == self.host_before


@asynccontextmanager
async def cluster(home, workers):
    """The cluster `demo`, in a home of its own."""
    hostplane = Hostplane(layout.folder() / home)
    with own_resolver():
        before = await host_state()
        try:
            await hostplane("create", "demo", f"--workers={workers}", "--timeout=200")
            data = hostplane.home / "clusters" / await hostplane.group("demo") / NAME / "data"
            async with hostplane.client("demo") as kube:
                yield Demo(hostplane, kube, data, before, set())
        finally:
            for log in sorted(hostplane.home.glob("clusters/*/*/log")):  # shown if a test has failed
                if log.parent.name in (NAME, "machine-controller", "operator"):
                    print(log.parent.name, *logs.tail(log)[-15:], sep="\n  ")
            await hostplane("down")
