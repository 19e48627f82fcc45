"""Extensions whose pods really run, and charts from a real registry."""

import asyncio
import json
import subprocess
from base64 import b64encode
from contextlib import asynccontextmanager

import pytest

from hostplane.api.extension_charts import DEPLOYMENT
from hostplane.kube import kinds
from hostplane.kube.objects import Key, encode_secret
from hostplane.pki import certificates
from hostplane.programs import helm
from tests.extensions.support import Extension, chart, config_map, workload
from tests.lab import images
from tests.support.waiting import eventually

LOGIN = "tester:test-only"
HTPASSWD = "tester:$2b$04$tsdwkfn78v0ZmfOtMzFDY.vgNHO/que13jD5xii12fX0FYOCsqGIq"
PULL_SECRET = {"pullSecretRef": {"name": "registry"}}


@pytest.fixture(scope="module")
async def allowed(pods):
    await pods("install", "--allow-extensions")
    yield
    await pods("install", "--no-allow-extensions")


async def test_without_the_rights_the_option_is_named(lab, pods):
    extension = Extension(lab.kube)
    await extension.deploy(chart(config_map("a")))
    await extension.register()
    await extension.reaches("Installed", "InstallationFailed", "--allow-extensions")
    assert await lab.kube.find(kinds.NAMESPACE, extension.namespace) is None
    await extension.unregister()
    await extension.gone()


async def test_a_pod_runs_goes_unhealthy_and_recovers(lab, pods, allowed, tmp_path):
    extension, tarball = Extension(lab.kube), tmp_path / "chart.tgz"
    container = {
        "image": images.BUSYBOX,
        "command": ["sh", "-c", "touch /tmp/well && exec sleep infinity"],
        "readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/well"]}, "periodSeconds": 1, "failureThreshold": 1},
    }
    controller = workload("main", container, priorityClassName="gardener-system-900", terminationGracePeriodSeconds=0)
    tarball.write_bytes(chart(controller))
    run = ("exec", f"--namespace={extension.namespace}", "deployment/main", "--")
    try:
        await pods("extension", "add", extension.name, "--chart", tarball)
        await extension.reaches("Healthy", "ControllerHealthy")
        await extension.reaches("Progressing", "ControllerRolledOut")
        await lab.kubectl(*run, "rm", "/tmp/well")
        await extension.reaches("Healthy", "ControllerNotHealthy", f"Deployment {extension.namespace}/main")
        await lab.kubectl(*run, "touch", "/tmp/well")
        await extension.reaches("Healthy", "ControllerHealthy")
    finally:
        await extension.unregister()
    await extension.gone()


@asynccontextmanager
async def registry(folder, port, tls=None, **settings):
    """Its address. The sandbox has a loopback of its own, so the port is free."""
    http = {"addr": f"127.0.0.1:{port}"} | ({"tls": tls} if tls else {})
    config = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder / "store")}}, "http": http}
    (path := folder / f"{port}.json").write_text(json.dumps(config | settings))
    with subprocess.Popen(["docker-registry", "serve", path], stderr=subprocess.DEVNULL) as process:
        try:
            (await eventually(lambda: asyncio.open_connection("127.0.0.1", port)))[1].close()
            yield http["addr"]
        finally:
            process.terminate()


async def test_charts_are_pulled_from_a_registry(own_home, tmp_path):
    authority = certificates.new_authority("registry")
    served = certificates.issue(authority, "registry", hosts=["127.0.0.1"], lifetime=3600)
    files = {"certificate": served.certificate, "key": served.key, "htpasswd": HTPASSWD}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    tls = {name: str(tmp_path / name) for name in ("certificate", "key")}
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    (tarball := tmp_path / "chart.tgz").write_bytes(chart(config_map("a", source="{{ .Values.source }}")))
    (values := tmp_path / "values.yaml").write_text("source: open")

    async with registry(tmp_path, 5000) as public, registry(tmp_path, 5001, tls, auth=auth) as private:
        await helm.run("push", str(tarball), f"oci://{public}", "--plain-http")
        add = ("extension", "add", "pulled", "--values", values, "--chart")
        missing = await own_home.attempt(*add, f"oci://{public}/chart:2.0.0")
        assert (missing.status, "not found" in missing.err) == (1, True), missing.err
        await own_home(*add, f"oci://{public}/chart:1.0.0")
        async with own_home.client() as garden:
            extension = Extension(garden, "pulled")
            assert await extension.data("a") == {"source": "open"}

            digest = next(tmp_path.glob("store/**/tags/1.0.0/current/link")).read_text()
            source = {"repository": f"{private}/chart", "digest": digest, "caBundleSecretRef": {"name": "registry"}}
            login = json.dumps({"auths": {private: {"auth": b64encode(LOGIN.encode()).decode()}}})
            data = encode_secret({"bundle.crt": authority.certificate, ".dockerconfigjson": login})
            await garden.create(kinds.SECRET.new("registry", "garden", data=data))
            await garden.patch(DEPLOYMENT, Key("", "pulled"), {"helm": {"ociRepository": source | {"ref": None}}})
            await extension.reaches("Valid", "OCIChartCannotBePulled", "credential")
            await extension.deploy(None, {"source": "private"}, helm={"ociRepository": source | PULL_SECRET})
            await extension.reaches("Valid", "RegistrationValid")
            await extension.reaches("Installed", "InstallationSuccessful")
            assert await extension.data("a") == {"source": "private"}
