"""The operator's life in a management cluster, with its default rights. The tests run in order."""

import pytest

from hostplane.api.cluster import HCP
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import dig, is_deleting
from hostplane.management.installing import CHART, NAME, NAMESPACE
from hostplane.programs import helm
from tests.lab import images, management
from tests.support.command import manifest
from tests.support.waiting import eventually

SPACE = "team"
ACCOUNT_REFUSED = f'User "system:serviceaccount:{NAMESPACE}:{NAME}" cannot'


@pytest.fixture(scope="module", autouse=True)
async def _installed_again_afterwards(pods):
    yield
    await pods("install", "--reset", *management.INSTALL_OPTIONS)


async def operators(lab):
    """Their uids by name."""
    found = await lab.kube.list_all(kinds.POD, NAMESPACE, labels="app.kubernetes.io/name=hostplane")
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in found if not is_deleting(each)}


async def leader(lab):
    lease = await lab.kube.find(kinds.LEASE, "hostplane-operator", "kube-system")
    return dig(lease, "spec", "holderIdentity", default="").partition("_")[0]


async def test_an_upgrade_to_a_missing_image_names_it_and_leaves_the_operator_running(lab, pods):
    before = await operators(lab)
    result = await pods.attempt("install", f"--image={images.REGISTRY}/missing:1")
    assert result.status == 1
    assert f"cannot get the image {images.REGISTRY}/missing:1" in result.err
    assert before.items() <= (await operators(lab)).items()


async def test_the_default_rights_are_enough_to_make_a_cluster(lab, pods):
    await pods("install", f"--image={images.OPERATOR}", "--no-allow-extensions", "--replicas=2")
    assert not await lab.kube.find(kinds.CLUSTER_ROLE_BINDING, "hostplane-extensions")
    await lab.kube.create(kinds.NAMESPACE.new(SPACE))
    await pods("apply", "-n", SPACE, "-f", "-", stdin=manifest("demo"))
    assert "default" in await pods("kubectl", "-n", SPACE, "demo", "--", "get", "serviceaccounts")
    log = await lab.kubectl("logs", "-n", NAMESPACE, await leader(lab))
    assert "leading" in log
    assert ACCOUNT_REFUSED not in log


async def test_a_standby_takes_over_and_restarts_nothing(lab):
    home = (await lab.kube.get(HCP, "demo", SPACE))["status"]["namespace"]

    async def control_plane():
        return {each["metadata"]["uid"] for each in await lab.kube.list_all(kinds.POD, home)}

    before, first = await control_plane(), await leader(lab)
    await lab.kube.delete(kinds.POD, first, NAMESPACE)

    async def has_changed_hands():
        return await leader(lab) not in ("", first)

    await eventually(has_changed_hands)
    await lab.kube.delete(kinds.SECRET, "demo-kubeconfig", SPACE)
    await lab.until(kinds.SECRET, "demo-kubeconfig", SPACE)
    assert await control_plane() == before


async def test_deleting_the_namespace_of_a_cluster_finishes_unaided(lab):
    home = (await lab.kube.get(HCP, "demo", SPACE))["status"]["namespace"]
    await lab.kube.delete(kinds.NAMESPACE, SPACE)
    await waiting.until_gone(lab.kube, kinds.NAMESPACE, SPACE)
    assert not await lab.kube.find(kinds.NAMESPACE, home)


async def test_uninstall_leaves_the_crds_and_nothing_that_runs_or_grants(lab, pods):
    await pods("uninstall", "--yes")
    assert not await operators(lab)
    for kind in (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.ROLE, kinds.PRIORITY_CLASS):
        assert not [each for each in await lab.kube.list_all(kind) if "hostplane" in each["metadata"]["name"]]
    assert await lab.kube.list_all(HCP) == []


async def test_plain_helm_brings_the_crds(lab):
    crd = f"{HCP.plural}.hostplane.dev"
    await lab.kube.delete(kinds.CRD, crd)
    await waiting.until_gone(lab.kube, kinds.CRD, crd)
    arguments = [NAME, str(CHART), f"--namespace={NAMESPACE}", f"--set=image={images.OPERATOR}", "--wait"]
    await helm.run("install", *arguments, kubeconfig=lab.kubeconfig.read_text())
    assert await lab.kube.find(kinds.CRD, crd)
    assert not await lab.kube.find(kinds.CLUSTER_ROLE_BINDING, "hostplane-crds")
