"""The chart and `install`, as far as they need no node. tests/lab/test_install.py runs the operator's pod."""

import pytest

from hostplane import __version__, documents
from hostplane.api.pool import POOL
from hostplane.api.resources import RESOURCES
from hostplane.cli import operator
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.objects import is_true
from hostplane.management.installing import CHART, NAME, NAMESPACE
from hostplane.operator import binding
from hostplane.programs import helm
from hostplane.runtimes.pods import manifests, names
from hostplane.testing.throwaway import throwaway
from tests.support.command import Hostplane, manifest

ACCOUNT = f"system:serviceaccount:{NAMESPACE}:{NAME}"


@pytest.fixture(scope="module")
async def command(tmp_path_factory):
    async with throwaway(without=["kube-controller-manager", "kube-scheduler"]) as cluster:
        yield Hostplane(tmp_path_factory.mktemp("home"), cluster.kubeconfig)


@pytest.fixture(scope="module")
async def admin(command):
    async with Client(await command.config()) as client:
        yield client


async def may(admin, verb, resource, group="", namespace="somewhere", name=""):
    plural, _, subresource = resource.partition("/")
    asked = {"verb": verb, "group": group, "resource": plural, "subresource": subresource}
    spec = {"user": ACCOUNT, "resourceAttributes": asked | {"namespace": namespace, "name": name}}
    review = await admin.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    return review["status"]["allowed"]


async def operator_pod(admin):
    return (await admin.get(kinds.DEPLOYMENT, NAME, NAMESPACE))["spec"]["template"]


def settings_of(pod):
    """As the operator's own command line reads them."""
    return operator.command.make_context("operator", pod["spec"]["containers"][0]["args"][1:]).params


def test_the_chart_has_the_version_of_the_package():
    chart = documents.load_file(CHART / "Chart.yaml")
    assert chart["version"] == chart["appVersion"] == __version__


async def test_plain_helm_asks_for_an_image_and_keeps_no_crd_in_the_release():
    with pytest.raises(helm.HelmError, match="`image` must name"):
        await helm.run("template", str(CHART))
    rendered = documents.load_all((await helm.run("template", str(CHART), "--set=image=x")).encode(), "chart")
    assert {"Job", "Deployment"} <= {each["kind"] for each in rendered}
    assert kinds.CRD.name not in {each["kind"] for each in rendered}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--image"),
        (["--image=x", "--set=replica=2"], "replica"),
        (["--image=x y"], "image"),
        (["--image=x", "--values=/nowhere.yaml"], "cannot read /nowhere.yaml"),
        (["--crds-only", "--image=x"], "takes none"),
    ],
)
async def test_bad_settings_are_refused_before_anything_is_made(command, admin, arguments, cause):
    result = await command.attempt("install", *arguments)
    assert result.status == 2
    assert cause in result.err
    assert not await admin.list_all(kinds.CRD)
    assert not await admin.find(kinds.NAMESPACE, NAMESPACE)


async def test_crds_only_installs_every_kind_and_no_operator(command, admin):
    await command("install", "--crds-only")
    served = [crd for crd in await admin.list_all(kinds.CRD) if is_true(crd, "Established")]
    assert {crd["spec"]["names"]["kind"] for crd in served} == {each.kind.name for each in RESOURCES}
    assert not await admin.find(kinds.NAMESPACE, NAMESPACE)


async def test_settings_reach_the_operator_and_are_kept_until_reset(command, admin, tmp_path):
    values = tmp_path / "values.yaml"
    values.write_bytes(b"\xef\xbb\xbf# saved on Windows\r\nbackups: {existingClaim: vault}\r\nregistry: loses\r\n")
    first = ["--image=one", "--registry=mirror.test", "--allow-image=a/*", "--allow-image=b,c: d", "--allow-extensions"]
    await command("install", "--no-wait", *first, "--values", values, "--set=blockedCIDRs={192.0.2.0/24}")
    await command("install", "--no-wait", "--image=two")
    pod = await operator_pod(admin)
    expected = {"image": "two", "registry": "mirror.test", "allowed_images": ("a/*", "b,c: d")}
    assert settings_of(pod).items() >= (expected | {"blocked_cidrs": ("192.0.2.0/24",)}).items()
    assert pod["metadata"]["labels"].items() >= names.OPERATOR_LABELS.items()
    assert {"name": "HOSTPLANE_BACKUPS", "value": "/var/lib/hostplane/backups"} in pod["spec"]["containers"][0]["env"]
    assert {"name": "backups", "persistentVolumeClaim": {"claimName": "vault"}} in pod["spec"]["volumes"]
    assert await may(admin, "create", "clusterrolebindings", "rbac.authorization.k8s.io")

    await command("install", "--no-wait", "--reset", "--image=three")
    assert settings_of(await operator_pod(admin))["registry"] is None


async def test_the_operator_may_keep_every_kind_of_the_pod_runtime(admin):
    for kind in manifests.KINDS:
        for verb in ("list", "watch", "create", "patch", "delete"):
            assert await may(admin, verb, kind.plural, kind.api_version.rpartition("/")[0]), (verb, kind)


@pytest.mark.parametrize(
    "request_",
    [
        ("create", "clusterrolebindings", "rbac.authorization.k8s.io"),
        ("create", "rolebindings", "rbac.authorization.k8s.io"),
        ("create", "pods"),
        ("create", "pods/exec"),
        ("create", "serviceaccounts/token"),
        ("impersonate", "users"),
        ("patch", "nodes"),
        ("get", "nodes/proxy"),
        ("create", "daemonsets", "apps"),
        ("create", "persistentvolumes"),
        ("patch", "customresourcedefinitions", "apiextensions.k8s.io"),
        ("create", "mutatingwebhookconfigurations", "admissionregistration.k8s.io"),
        ("update", "leases", "coordination.k8s.io", "kube-system", "kube-scheduler"),
    ],
    ids=" ".join,
)
async def test_the_operator_may_not(admin, request_):
    assert not await may(admin, *request_)


async def test_uninstall_refuses_while_a_cluster_exists(command, admin):
    await command("apply", "-f", "-", "--no-wait", stdin=manifest("kept"))
    result = await command.attempt("uninstall", "--yes")
    assert result.status == 1
    assert "HostedControlPlane default/kept" in result.err
    await command("delete", "kept", "--yes")
    assert (await command.attempt("uninstall")).status == 2
    assert await admin.find(kinds.DEPLOYMENT, NAME, NAMESPACE)


async def test_uninstall_refuses_while_a_pool_holds_a_spare(command, admin):
    pool = await admin.create(POOL.new("warm", spec={"size": 1}))
    await admin.create(kinds.NAMESPACE.new("hostplane-spare", metadata=binding.marks(pool)))
    result = await command.attempt("uninstall", "--yes")
    assert result.status == 1
    assert "ClusterPool warm" in result.err


async def test_the_embedded_cluster_is_never_installed_into(tmp_path):
    result = await Hostplane(tmp_path).attempt("install", "--image=x")
    assert result.status == 2
    assert "--kubeconfig" in result.err
