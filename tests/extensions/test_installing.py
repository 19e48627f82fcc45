"""Installing, upgrading and keeping right, with real Helm in the embedded management cluster."""

from base64 import b64encode
from functools import partial

import psutil
import pytest

from hostplane.api.extension_charts import DEPLOYMENT, OLD_DEPLOYMENT
from hostplane.api.extension_seed import SEED
from hostplane.api.extensions import INSTALLATION, REGISTRATION
from hostplane.extensions import upgrading
from hostplane.extensions.failures import InvalidError
from hostplane.extensions.marks import Release
from hostplane.kube import kinds
from hostplane.kube.client import ApiError
from hostplane.kube.objects import Key, condition, encode_secret, is_deleting, is_true, labels
from hostplane.programs import helm
from tests.extensions.support import becomes, chart, config_map, definition, noted, workload
from tests.support.waiting import eventually

RANDOM = "{apiVersion: v1, kind: Secret, metadata: {name: random}, stringData: {key: '{{ randAlphaNum 20 }}'}}"
INSTALLED = ("Installed", "InstallationSuccessful")


async def test_drift_is_undone_without_helm_and_random_values_stay(garden, extension):
    await extension.install(RANDOM, config_map("a", key="right"))
    secret = partial(garden.find, kinds.SECRET, "random", extension.namespace)
    first, key = (await secret())["data"], Key(extension.namespace, "a")

    await garden.delete(kinds.SECRET, "random", extension.namespace)
    assert (await eventually(secret))["data"] == first
    await garden.patch(kinds.CONFIG_MAP, key, {"data": {"key": "wrong"}})
    await becomes(partial(extension.data, "a"), {"key": "right"})
    await garden.replace(config_map("a", extension.namespace, key="stripped of all marks"))
    await becomes(partial(extension.data, "a"), {"key": "right"})

    touched = await garden.patch(DEPLOYMENT, Key("", extension.name), {"metadata": {"labels": {"no": "input"}}})
    await extension.deploy(chart(RANDOM, config_map("a", key="right")))
    live = await extension.reaches(*INSTALLED)
    assert live["spec"]["deploymentRef"]["resourceVersion"] == touched["metadata"]["resourceVersion"]
    assert (await extension.revision(), (await secret())["data"]) == (1, first)


async def test_an_upgrade_prunes_and_honours_annotations(garden, extension):
    def version(number, *more):
        return [
            config_map("plain", version=number, **({"old": "field"} if number == "1" else {})),
            config_map("ignored", notes={"ignore": "true"}, version=number),
            config_map("released", notes={"mode": "Ignore"} if number == "2" else {}, version=number),
            config_map("frozen", version=number) | {"immutable": True},
            workload("scaled", metadata=noted({"preserve-replicas": "true"}), replicas=0),
            workload(f"selector-{number}", replicas=0)
            | {"metadata": {"name": "remade", **noted({"delete-on-invalid-update": "true"})}},
            *more,
        ]

    await extension.install(*version("1", config_map("dropped"), config_map("kept")))
    await garden.patch(kinds.CONFIG_MAP, Key(extension.namespace, "kept"), {"metadata": noted({"keep-object": "true"})})
    await garden.patch(kinds.DEPLOYMENT, Key(extension.namespace, "scaled"), {"spec": {"replicas": 2}})
    await extension.install(*version("2"))

    found = {name: await extension.data(name) for name in ("plain", "ignored", "released", "frozen", "dropped", "kept")}
    old, new = {"version": "1"}, {"version": "2"}
    assert found == {"plain": new, "ignored": old, "released": old, "frozen": new, "dropped": None, "kept": {}}
    assert (await garden.get(kinds.DEPLOYMENT, "scaled", extension.namespace))["spec"]["replicas"] == 2
    remade = await garden.get(kinds.DEPLOYMENT, "remade", extension.namespace)
    assert remade["spec"]["selector"]["matchLabels"] == {"app": "selector-2"}

    await extension.unregister()
    await extension.gone()
    assert [await extension.data(name) for name in ("plain", "released", "kept")] == [None, old, {}]
    namespace = await garden.get(kinds.NAMESPACE, extension.namespace)
    assert not is_deleting(namespace)
    assert namespace["metadata"]["annotations"]["resources.gardener.cloud/keep-object"] == "true"


async def test_a_broken_upgrade_leaves_the_old_version(garden, extension):
    await extension.install(config_map("a", version="1"), config_map("b"))
    uid = (await garden.get(kinds.CONFIG_MAP, "b", extension.namespace))["metadata"]["uid"]
    second = config_map("a", version="2")

    await extension.deploy(chart(second, '{{ fail "no good" }}'))
    live = await extension.reaches("Valid", "ChartCannotBeRendered", "no good")
    assert is_true(live, "Installed")
    assert is_true(live, "Healthy")

    await extension.deploy(chart(second, workload("bad", replicas=-1)))
    await extension.reaches("Installed", "InstallationFailed", "spec.replicas")
    assert (await extension.data("a"), await extension.revision()) == ({"version": "1"}, 1)

    hook = kinds.CONFIG_MAP.new("Bad_Name", metadata={"annotations": {"helm.sh/hook": "post-upgrade"}})
    await extension.deploy(chart(second, config_map("added"), hook))
    await extension.reaches("Installed", "InstallationFailed", "post-upgrade")
    await becomes(partial(extension.data, "a"), {"version": "1"})
    await becomes(partial(extension.data, "added"), None)
    assert (await garden.get(kinds.CONFIG_MAP, "b", extension.namespace))["metadata"]["uid"] == uid

    await extension.install(second)
    assert [await extension.data("a"), await extension.data("b")] == [{"version": "2"}, None]


async def test_objects_of_others_are_neither_taken_nor_deleted(garden, extension):
    theirs = await garden.create(config_map(extension.name, "default", whose="theirs"))
    await extension.deploy(chart(config_map(extension.name, "default", whose="ours"), config_map("a")))
    await extension.register()
    await extension.reaches("Installed", "InstallationFailed", f"ConfigMap default/{extension.name} exists")
    await extension.unregister()
    await extension.gone()
    assert await garden.get(kinds.CONFIG_MAP, extension.name, "default") == theirs
    assert await garden.find(kinds.NAMESPACE, extension.namespace) is None


async def test_a_missing_kind_is_named_and_another_chart_may_bring_it(garden, extension, other):
    crd, kind = definition("Thing", f"{other.name}.test")
    await extension.deploy(chart(kind.new("one")))
    await extension.register()
    await extension.reaches("Installed", "InstallationPending", f"Thing ({kind.api_version})")

    await other.install(kind.new("own"), crd)  # Helm alone cannot install a CRD together with its objects
    await extension.reaches(*INSTALLED)
    await other.reaches("Required", "ExtensionObjectsExist", f"{extension.namespace}/one")


async def test_health_follows_the_objects(garden, extension):
    balancer = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    unchecked = kinds.SERVICE.new("unchecked", metadata=noted({"skip-health-check": "true"}), spec=balancer)
    await extension.install(unchecked, kinds.SERVICE.new("front", spec=balancer), workload("idle", replicas=0))
    await extension.reaches("Healthy", "ControllerNotHealthy", "front: its load balancer has no address")
    status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
    await garden.patch(kinds.SERVICE, Key(extension.namespace, "front"), status, "status")
    await extension.reaches("Healthy", "ControllerHealthy")
    await extension.reaches("Progressing", "ControllerRolledOut")


async def test_what_gardeners_charts_expect(garden, extension):
    """In the older spelling, with the Seed that an administrator has described."""
    facts = config_map(
        "facts",
        seed="{{ .Values.gardener.seed.name }} {{ .Values.gardener.seed.provider }} {{ .Values.gardener.seed.region }}",
        routing="{{ .Values.gardener.seed.spec.settings.topologyAwareRouting.enabled }}",
        given="{{ .Values.given }} {{ .Values.removed }}",
    )
    pods = workload("main", replicas=0, priorityClassName="gardener-system-900")
    tarball = chart(facts, pods, files={"values.yaml": "removed: default"})
    values = {"given": "{{ .resources.login.data.user }}", "removed": None, "gardener": {"seed": {"name": "mine"}}}
    resources = [{"name": "login", "resourceRef": {"kind": "Secret", "name": extension.name}}]
    config = {"chart": b64encode(tarball).decode(), "values": values}
    await garden.apply(OLD_DEPLOYMENT.new(extension.name, type="helm", providerConfig=config, resources=resources))
    assert (await garden.get(DEPLOYMENT, extension.name))["providerConfig"] == config
    provider = {"type": "azure", "region": "west"}
    await garden.apply(SEED.new("management", metadata={"labels": {"tier": "gold"}}, spec={"provider": provider}))
    try:
        await extension.register(seedSelector={"matchLabels": {"tier": "gold"}})
        await extension.reaches("Valid", "RenderingHelmValuesFailed", f"no Secret garden/{extension.name}")
        await garden.apply(kinds.NAMESPACE.new("garden"))
        await garden.apply(kinds.SECRET.new(extension.name, "garden", data=encode_secret({"user": "ada"})))
        await extension.reaches(*INSTALLED)
        assert await extension.data("facts") == {"seed": "management azure west", "routing": "false", "given": "ada "}
        assert labels(await garden.get(kinds.NAMESPACE, extension.namespace))["gardener.cloud/role"] == "extension"
        assert (await garden.get(kinds.PRIORITY_CLASS, "gardener-system-900"))["value"] == 999_998_900
        pod = (await garden.get(kinds.DEPLOYMENT, "main", extension.namespace))["spec"]["template"]["spec"]
        assert pod["containers"][0]["env"] == [{"name": "SEED_NAME", "value": "management"}]
    finally:
        await garden.delete(SEED, "management")
    await extension.reaches("Installed", "DeletionPending", settled=False)


@pytest.mark.parametrize(
    ("tarball", "cause"),
    [
        (chart(config_map("a"))[:-20], "not a whole gzipped tarball"),
        (chart("{{ .Values.no.such }}"), "nil pointer"),
        (chart("just: text"), "lacks an apiVersion"),
        (chart('{{ repeat 17000000 "x" | printf "a: %s" }}'), "more than 16 MiB"),
        (chart('{{ repeat 2000000000 "x" }}'), "more memory"),
    ],
    ids=["corrupt", "template", "no object", "large", "memory"],
)
async def test_a_bad_chart_is_invalid_and_makes_nothing(garden, extension, tarball, cause):
    await extension.deploy(tarball)
    await extension.register()
    live = await extension.reaches("Valid", "ChartCannotBeRendered", cause)
    assert condition(live, "Installed")["status"] == "False"
    assert await garden.find(kinds.NAMESPACE, extension.namespace) is None


async def test_a_chart_that_renders_for_ever_is_stopped(garden, monkeypatch):
    monkeypatch.setattr(upgrading, "RENDER_SECONDS", 0.5)
    monkeypatch.setattr(helm, "_GRACE", 0.5)
    endless = chart("{{ $all := until 9999 }}" + "{{ range $all }}" * 3 + "{{ end }}" * 3)
    with pytest.raises(InvalidError, match=r"did not render within 0\.5s"):
        await upgrading.Upgrades().run(garden.config, Release("endless"), endless, {}, review=None)

    async def helms():
        return [each for each in psutil.Process().children() if each.name() == "helm"]

    await becomes(helms, [])


async def test_a_misspelt_field_is_refused(extension):
    await extension.deploy(chart(config_map("a") | {"daat": {"key": "value"}}))
    await extension.register()
    await extension.reaches("Installed", "InstallationFailed", "daat")
    assert await extension.data("a") is None


async def test_a_hook_runs_once_unless_the_chart_changes(garden, extension):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none.invalid/none"}]}
    hook = {"annotations": {"helm.sh/hook": "pre-install"}}
    await extension.deploy(chart(config_map("a"), kinds.POD.new("hook", metadata=hook, spec=pod)))
    await extension.register()
    running = await eventually(partial(garden.find, kinds.POD, "hook", extension.namespace))

    touched = await garden.patch(DEPLOYMENT, Key("", extension.name), {"metadata": {"labels": {"no": "input"}}})

    async def meant():
        return (await extension.installation())["spec"]["deploymentRef"]["resourceVersion"]

    await becomes(meant, touched["metadata"]["resourceVersion"])
    await garden.patch(kinds.POD, Key.of(running), {"status": {"phase": "Succeeded"}}, "status")
    await extension.reaches(*INSTALLED)
    assert (await garden.get(kinds.POD, "hook", extension.namespace))["metadata"]["uid"] == running["metadata"]["uid"]

    hook["annotations"]["helm.sh/hook"] = "pre-upgrade"
    await extension.deploy(chart(config_map("a"), kinds.POD.new("endless", metadata=hook, spec=pod)))
    await eventually(partial(garden.find, kinds.POD, "endless", extension.namespace))
    await extension.install(config_map("a", version="3"))
    assert await extension.data("a") == {"version": "3"}


async def test_a_chart_may_render_nothing(extension):
    await extension.install("{{ if false }}never{{ end }}")
    assert await extension.revision() == 1


async def test_a_secrets_values_stay_out_of_the_status(extension):
    await extension.deploy(chart(kinds.SECRET.new("key", stringData={"pin": 73195846})))
    await extension.register()
    live = await extension.reaches("Installed", "InstallationFailed", "Secret")
    assert "73195846" not in str(live["status"])


OFFER = {"kind": "Network", "type": "some"}


@pytest.mark.parametrize(
    ("refused", "cause"),
    [
        (REGISTRATION.new("a", spec={"resources": [{"kind": "Nonsense", "type": "t"}]}), "Unsupported value"),
        (REGISTRATION.new("a", spec={"resources": [{"kind": "Worker"}]}), "Required value"),
        (REGISTRATION.new("a", spec={"resources": [OFFER, OFFER]}), "Duplicate value"),
        (REGISTRATION.new("a", spec={"deployment": {"policy": "Often"}}), "Unsupported value"),
        (REGISTRATION.new("a", spec={"deployment": {"deploymentRefs": [{"name": "a"}, {"name": "b"}]}}), "Too many"),
        (REGISTRATION.new("a", spec={"resources": [OFFER], "deployment": {"seedSelector": {}}}), "primary resource"),
        (REGISTRATION.new("a" * 54), "at most 53"),
        (DEPLOYMENT.new("a", helm={}), "one of rawChart and ociRepository"),
        (DEPLOYMENT.new("a", helm={"ociRepository": {"repository": "host/chart"}}), "a tag or a digest"),
        (OLD_DEPLOYMENT.new("a"), "give either helm"),
        (SEED.new("another"), "the only Seed"),
    ],
)
async def test_the_api_server_refuses(garden, refused, cause):
    with pytest.raises(ApiError, match=cause):
        await garden.create(refused, dry_run=True)


async def test_an_installation_stays_in_its_cluster(garden, extension):
    await extension.register()
    await eventually(extension.installation)
    moved = {"spec": {"clusterRef": {"namespace": "default", "name": "other", "id": "other"}}}
    with pytest.raises(ApiError, match="cannot change its cluster"):
        await garden.patch(INSTALLATION, Key("", extension.name), moved)


async def test_a_pair_has_one_primary_for_good(extension, other):
    offer = {"kind": "Network", "type": extension.name}
    extension.name, other.name = sorted([extension.name, other.name])  # within a second, names decide
    await extension.register([offer], policy="OnDemand")
    with pytest.raises(ApiError, match="cannot change"):
        await extension.register([offer | {"primary": False}])
    await other.register([offer])
    await other.reaches("Valid", "RegistrationConflict", extension.name)
    await extension.unregister()
    await other.reaches("Valid", "DeploymentNotFound")
