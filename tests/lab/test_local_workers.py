"""One cluster with local workers, from `create` to `delete`. The tests are its life, in order."""

import asyncio
import gzip
import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT
from hostplane.components.local_settings import NAME, UPLINK
from hostplane.kube import kinds, waiting
from hostplane.kube.client import ApiError
from hostplane.kube.informer import Informer
from hostplane.kube.objects import Key, dig, is_deleting, is_true
from hostplane.kube.tasks import alongside
from hostplane.machines.node import enclosure
from hostplane.pki import certificates
from hostplane.programs import oci
from tests.lab import images, layout, local
from tests.lab.local import HOST_NAME, pod, pod_spec, service, serving_pem
from tests.support.programs import run
from tests.support.waiting import eventually

SERVE = """mkdir -p /www/cgi-bin; hostname >/www/index.html; echo serving
printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' >/www/cgi-bin/peer; chmod +x /www/cgi-bin/peer
exec httpd -f -p 0.0.0.0:8080 -h /www"""

WEBHOOK = """
def answer(request):
    review = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
    review["response"] = {"uid": review["request"]["uid"], "allowed": False, "status": {"message": "a pod says no"}}
    return review
"""


@pytest.fixture(scope="module")
async def demo():
    async with local.cluster("a-home-whose-path-is-too-long-for-a-socket-" * 3, workers=2) as made:
        yield made


async def web_pods(demo):
    found = await demo.kube.list_all(kinds.POD, "default", labels="app=web")
    return [each for each in found if is_available(each)]


async def all_is_served(demo):
    """From a pod on one node: each web pod by address, and their Service by name."""
    webs = await web_pods(demo)
    assert len({each["spec"]["nodeName"] for each in webs}) == 2
    urls = [*(f"{each['status']['podIP']}:8080" for each in webs), "web"]
    script = " && ".join(f"timeout 2 wget -qO- http://{url}" for url in urls)
    *direct, by_name = (await demo.shell(webs[0]["metadata"]["name"], script)).split()
    return direct == [each["metadata"]["name"] for each in webs] and by_name in direct


def is_available(each):
    return is_true(each, "Ready") and not is_deleting(each)


async def test_pods_on_two_workers_reach_each_other_and_a_service_by_name(demo, tmp_path):
    assert [is_true(node, "Ready") for node in await demo.kube.list_all(kinds.NODE)] == [True, True]
    (archive := tmp_path / "busybox.tar.gz").write_bytes(gzip.compress(images.busybox().read_bytes(), 1))
    assert await demo.hostplane("load-image", "demo", archive) == f"{images.BUSYBOX} is loaded\n"

    labels = {"app": "web"}
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}
    spread |= {"whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(SERVE, topologySpreadConstraints=[spread])}
    spec = {"replicas": 3, "selector": {"matchLabels": labels}, "template": template}
    await demo.kube.create(kinds.DEPLOYMENT.new("web", "default", spec=spec))
    await demo.kube.create(service("web", 80, 8080))
    await waiting.until(
        demo.kube, kinds.DEPLOYMENT, "web", "default", holds=lambda it: dig(it, "status", "readyReplicas") == 3
    )
    await eventually(lambda: all_is_served(demo))

    one, other = {each["spec"]["nodeName"]: each for each in await web_pods(demo)}.values()
    seen_as = await demo.shell(
        one["metadata"]["name"], f"wget -qO- http://{other['status']['podIP']}:8080/cgi-bin/peer"
    )
    assert seen_as == one["status"]["podIP"]


async def test_logs_come_from_a_verified_kubelet(demo):
    api_server = psutil.Process((await demo.hostplane.programs("demo"))["kube-apiserver"].pid)
    assert any(flag.startswith("--kubelet-certificate-authority=") for flag in api_server.cmdline())
    for each in await web_pods(demo):
        assert await demo.hostplane("kubectl", "demo", "--", "logs", each["metadata"]["name"]) == "serving\n"


async def test_a_pod_of_the_cluster_serves_a_webhook(demo, tmp_path):
    bundle = await demo.serve("guard", WEBHOOK, tmp_path)
    hook = {
        "name": "guard.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "objectSelector": {"matchLabels": {"guarded": "yes"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        "clientConfig": {"service": {"namespace": "default", "name": "guard"}, "caBundle": bundle},
    }
    await demo.kube.create(kinds.MUTATING_WEBHOOKS.new("guard", webhooks=[hook]))

    async def is_refused():
        try:
            await demo.kube.create(
                kinds.CONFIG_MAP.new("x", "default", metadata={"labels": {"guarded": "yes"}}), dry_run=True
            )
        except ApiError as error:
            return "a pod says no" in str(error)

    await eventually(is_refused)
    await demo.kube.delete(kinds.POD, "guard", "default")


async def test_images_are_pulled_from_outside_and_the_hosts_loopback_is_kept_out(demo, tmp_path):
    authority, name = certificates.new_authority("registry"), f"{HOST_NAME}:5443/pulled:1"
    pem = serving_pem(authority, HOST_NAME, tmp_path / "serving.pem")
    http = {"addr": f"{layout.HOST_IP}:5443", "tls": {"certificate": pem, "key": pem}}
    (config := tmp_path / "config.yml").write_text(
        json.dumps({"version": "0.1", "storage": {"inmemory": {}}, "http": http})
    )
    pusher, puller = demo.nodes()
    for node in (pusher, puller):
        await node.run("tee", "/etc/ssl/certs/registry.pem", stdin=authority.certificate.encode())
    contents = {"/bin/sh": Path("/bin/busybox"), "/bin/sleep": oci.Link("sh")}
    await pusher.import_image(images.from_programs(name, [], files=contents))
    with subprocess.Popen(
        ["docker-registry", "serve", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as registry:
        try:
            await eventually(lambda: pusher.run("sh", "-c", f"ctr --namespace=k8s.io images push {name} && echo done"))
            await demo.start(pod("pulled", "sleep 600", {"image": name}, nodeName=puller.spec.name))
        finally:
            registry.kill()
    await demo.kube.delete(kinds.POD, "pulled", "default")

    def greet(_, writer):
        writer.write(b"hello\n")
        writer.close()

    web = (await web_pods(demo))[0]["metadata"]["name"]
    async with await asyncio.start_server(greet, [layout.HOST_IP, "127.0.0.1"], 5444):
        assert await eventually(lambda: demo.shell(web, f"sleep 1 | nc {HOST_NAME} 5444")) == "hello"
        # slirp4netns would take these two addresses to the host's loopback.
        assert (
            await demo.shell(web, f"for to in {UPLINK[2]} {UPLINK[3]}; do sleep 1 | nc -w1 $to 5444 & done; wait") == ""
        )

    # Only the table is read: nothing is sent to such an address.
    listener = Path(f"/proc/{enclosure.runner(pusher.folder.path)}/ns/net")
    assert "prohibit 169.254.0.0/16" in await run("nsenter", f"--net={listener}", "ip", "route")


async def test_a_rolling_update_keeps_the_disruption_budget(demo):
    budget = {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}
    await demo.kube.create(kinds.DISRUPTION_BUDGET.new("web", "default", spec=budget))
    old, available = {node.spec.name for node in demo.nodes()}, []
    pods = Informer(demo.kube, kinds.POD, "default", labels="app=web")

    async def is_replaced():
        names = {node["metadata"]["name"] for node in await demo.kube.list_all(kinds.NODE)}
        machines = await demo.kube.list_all(MACHINE, "kube-system")
        return len(names) == len(machines) == 2 and not names & old and available[-1] == 3

    async with alongside(pods.run()):
        await pods.ready()
        pods.on_change(lambda *_: available.append(sum(map(is_available, pods.values()))))
        change = {"spec": {"template": {"spec": {"metadata": {"labels": {"generation": "2"}}}}}}
        await demo.kube.patch(MACHINE_DEPLOYMENT, Key("kube-system", "workers"), change)
        await eventually(is_replaced, 200)
    assert min(available) == 2
    assert len(demo.nodes()) == 2


async def test_machines_outlive_their_controller_and_the_operator(demo):
    inits, supervision = demo.inits(), demo.hostplane.supervision
    victims = {await demo.hostplane.group("demo"): "machine-controller", "management": "operator"}
    killed = [(await supervision.states(group))[name].pid for group, name in victims.items()]
    for pid in killed:
        os.kill(pid, signal.SIGKILL)

    async def are_back():
        states = [(await supervision.states(group))[name] for group, name in victims.items()]
        return all(state.ready and state.pid not in killed for state in states)

    await eventually(are_back)
    assert all(inits)
    assert demo.inits() == inits


async def test_down_leaves_nothing_and_up_brings_the_same_machines_back(demo):
    async def uids():
        return [node["metadata"]["uid"] for node in await demo.kube.list_all(kinds.NODE)]

    before = await uids()
    await demo.hostplane("down")
    await demo.assert_host_is_as_before()
    await demo.hostplane("up")
    await eventually(lambda: all_is_served(demo))
    assert await uids() == before


async def test_machines_boot_again_after_a_kill_and_deletion_leaves_nothing(demo):
    inits, runner = demo.inits(), enclosure.runner(demo.nodes()[0].folder.path)
    os.kill((await demo.hostplane.programs("demo"))[NAME].pid, signal.SIGKILL)
    os.kill(runner, signal.SIGKILL)
    await eventually(lambda: all(now := demo.inits()) and not set(now) & set(inits))

    await demo.hostplane("delete", "demo", "--yes")
    assert not demo.data.exists()
    await demo.assert_host_is_as_before()
