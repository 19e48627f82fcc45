"""The API servers reach a worker through Konnectivity, where they have no other way to it.

HOSTPLANE_KONNECTIVITY names a folder with `proxy-server` and `proxy-agent`, built from
kubernetes-sigs/apiserver-network-proxy.
"""

import asyncio
import os
from base64 import b64encode
from dataclasses import replace
from pathlib import Path

import pytest

from hostplane.components import konnectivity
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client
from hostplane.kube.tasks import settle
from hostplane.pki import certificates
from tests.lab import hosted, images, nodes
from tests.lab.manifests import pod
from tests.support.waiting import eventually

pytestmark = [pytest.mark.by_hand, pytest.mark.timeout(900)]

REPLICAS = {"SingleReplica": 1, "HighlyAvailable": 3}

CLOSE_KUBELET = """
table inet closed {
    chain input {
        type filter hook input priority 0
        iif != lo tcp dport 10250 drop
    }
}
"""

WEBHOOK = """
import http.server, json, os, pathlib, ssl

class Refuse(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        review["response"] = {"uid": review["request"]["uid"], "allowed": False, "status": {"message": "from inside"}}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

pathlib.Path("/tmp/tls.pem").write_text(os.environ["PEM"])
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/tmp/tls.pem")
server = http.server.ThreadingHTTPServer(("", 8443), Refuse)
server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()
"""


def image(program):
    name = f"{images.REGISTRY}/kas-network-proxy/{program}:v{konnectivity.VERSION}"
    path = Path(os.environ["HOSTPLANE_KONNECTIVITY"], program)
    return images.from_programs(name, [], files={f"/{program}": path}, Entrypoint=[f"/{program}"])


@pytest.fixture(scope="module", params=REPLICAS)
def availability(request):
    return request.param


@pytest.fixture(scope="module")
async def name(lab, pods, availability):
    await lab.import_images(await asyncio.to_thread(image, "proxy-server"))
    async with pods.cluster(availability=availability, tunnel={"enabled": True}) as made:
        yield made


@pytest.fixture(scope="module")
async def admin(pods, name):
    async with pods.client(name) as client:
        yield client


@pytest.fixture(scope="module")
async def api_servers(lab, pods, name, admin, availability):
    """A client of each replica."""
    home = (await pods.resource(name))["status"]["namespace"]
    replicas = await lab.kube.list_all(kinds.POD, home, labels="app.kubernetes.io/name=kube-apiserver")
    servers = [f"https://{each['status']['podIP']}:6443" for each in replicas]
    clients = [Client(replace(admin.config, server=server, server_name="kubernetes")) for server in servers]
    assert len(clients) == REPLICAS[availability]
    yield clients
    await settle(client.close() for client in clients)


@pytest.fixture(scope="module")
async def webhook_ca(pods, name, admin):
    """The pod `hook` runs on a worker whose kubelet answers only the worker itself."""
    authority = certificates.new_authority("webhook")
    pair = certificates.issue(authority, "hook", hosts=["hook.default.svc"], client=False)
    async with nodes.spare_nodes() as start:
        node = await start("worker")
        await node.run("nft", "--file=-", stdin=CLOSE_KUBELET.encode())
        await node.import_image(await asyncio.to_thread(image, "proxy-agent"))
        python = {"image": await images.import_operator(node), "command": ["python", "-c", WEBHOOK]}
        await hosted.join(pods, name, node)
        secret = {"env": [{"name": "PEM", "value": pair.certificate + pair.key}]}
        mount = {"volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]}
        volumes = [{"name": "tmp", "emptyDir": {}}]
        await admin.create(pod("hook", "default", container=python | secret | mount, volumes=volumes))
        await hosted.ready(admin, kinds.POD, "hook", "default")
        yield authority.certificate


async def test_every_api_server_serves_logs(api_servers, webhook_ca):
    for client in api_servers:
        log = await eventually(lambda client=client: client.send("GET", kinds.POD.path("hook", "default", "log")))
        assert log.startswith(b"listening")


async def test_exec(pods, name, webhook_ca):
    command = ["exec", "hook", "--", "python", "-c", "print(6 * 7)"]
    assert await eventually(lambda: pods("kubectl", name, "--", *command)) == "42\n"


async def test_every_api_server_calls_a_webhook_in_the_cluster(admin, api_servers, webhook_ca):
    service = {"selector": {"app": "hook"}, "ports": [{"port": 443, "targetPort": 8443}]}
    await admin.create(kinds.SERVICE.new("hook", "default", spec=service))
    hook = {
        "name": "refuse.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"ask": "yes"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        "clientConfig": {
            "service": {"name": "hook", "namespace": "default"},
            "caBundle": b64encode(webhook_ca.encode()).decode(),
        },
    }
    await admin.create(kinds.MUTATING_WEBHOOKS.new("refuse", webhooks=[hook]))
    asking = kinds.CONFIG_MAP.new("asking", "default", metadata={"labels": {"ask": "yes"}})

    async def is_refused(client):
        try:
            await client.create(asking, dry_run=True)
        except ApiError as error:
            assert "denied the request: from inside" in str(error)  # noqa: PT017
            return True
        return False

    for client in api_servers:
        await eventually(lambda client=client: is_refused(client))
