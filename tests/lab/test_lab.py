"""The lab gives what the other tests rely on."""

import pytest

from hostplane.kube import kinds
from hostplane.pki import certificates
from tests.lab import images, layout, storage
from tests.lab.manifests import SERVE, pod
from tests.support.programs import run
from tests.support.waiting import eventually


def fetch(host, port):
    return eventually(lambda: run("busybox", "timeout", "2", "busybox", "wget", "-qO-", f"http://{host}:{port}"))


async def test_a_service_answers_by_name_and_at_every_address(lab, namespace):
    await lab.kube.create(pod("web", namespace, SERVE))
    spec = {"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}
    service = (await lab.kube.create(kinds.SERVICE.new("web", namespace, spec=spec)))["spec"]
    web = await lab.ready(kinds.POD, "web", namespace)

    assert await fetch(web["status"]["podIP"], 8080) == "hello\n"
    assert await fetch(service["clusterIP"], 80) == "hello\n"
    assert await fetch(lab.node_ip, service["ports"][0]["nodePort"]) == "hello\n"
    assert await lab.run_pod(pod("client", namespace, "wget -qO- http://web")) == "hello\n"
    assert await lab.kubectl("exec", "-i", "-n", namespace, "web", "--", "cat", stdin="typed") == "typed"


async def test_a_volume_keeps_data_until_it_is_wiped_and_goes_with_its_claim(lab, namespace):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    await lab.kube.create(kinds.VOLUME_CLAIM.new("data", namespace, spec=spec))
    mounted = {
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "container": {"volumeMounts": [{"name": "data", "mountPath": "/data"}]},
    }
    await lab.run_pod(pod("writer", namespace, "mkdir /data/a && echo kept >/data/a/b", **mounted))
    folder = await lab.volume_folder("data", namespace)
    assert (folder / "a/b").read_text() == "kept\n"

    await lab.wipe_volume("data", namespace)
    assert list(folder.iterdir()) == []

    await lab.kube.delete(kinds.POD, "writer", namespace)
    await lab.kube.delete(kinds.VOLUME_CLAIM, "data", namespace)
    await eventually(lambda: not folder.exists())
    await eventually(lambda: _is_gone(lab, storage.VOLUME, folder.name))


async def _is_gone(lab, kind, name):
    return await lab.kube.find(kind, name) is None


@pytest.mark.parametrize(
    ("image", "command", "version"),
    [
        (f"lab.invalid/kube-apiserver:v{layout.VERSION}", "kube-apiserver", layout.VERSION),
        (images.ETCD, "/usr/local/bin/etcd", layout.ETCD_VERSION),
    ],
)
async def test_control_plane_images_run(lab, namespace, image, command, version):
    container = {"image": image, "command": [command, "--version"]}
    assert version in await lab.run_pod(pod("version", namespace, container=container))


async def test_the_operator_image_runs_with_a_read_only_root(lab, namespace, operator_image):
    script = """
import importlib.metadata, os, pathlib, shutil, ssl, subprocess
import aiohttp, azure.identity, rattler, uvloop, hostplane.kube.client, hostplane.pki.certificates as module
assert ssl.create_default_context().get_ca_certs() and pathlib.Path(module.__cached__).exists()
assert shutil.which("hostplane") and importlib.metadata.version("hostplane")
print(os.getuid(), subprocess.check_output(["helm", "version", "--short"], text=True))
"""
    security = {"readOnlyRootFilesystem": True, "runAsNonRoot": True}
    container = {"image": operator_image, "command": ["python", "-c", script], "securityContext": security}
    assert (await lab.run_pod(pod("python", namespace, container=container))).startswith("65532 v4.")


async def test_a_node_joins_with_kubeadm_and_comes_back_after_a_restart(lab, namespace, spare_node):
    node = await spare_node("joined", add_ons=False, kubelet_flags=("--register-with-taints=spare:NoSchedule",))
    try:
        await node.join(lab.endpoint, lab.token, certificates.public_key_pins(lab.kube.config.ca)[0])
        await lab.ready(kinds.NODE, "joined")
        await lab.kube.create(pod("web", namespace, SERVE, nodeName="joined", restartPolicy="Always"))
        web = await lab.ready(kinds.POD, "web", namespace)
        url = f"http://{web['status']['podIP']}:8080"
        assert await eventually(lambda: node.run("busybox", "wget", "-qO-", url)) == "hello\n"

        await node.stop()
        await node.start()
        assert await eventually(lambda: node.run("busybox", "wget", "-qO-", url)) == "hello\n"
    finally:
        await node.destroy()
        await lab.kube.delete(kinds.POD, "web", namespace, gracePeriodSeconds=0)
        await lab.kube.delete(kinds.NODE, "joined")
