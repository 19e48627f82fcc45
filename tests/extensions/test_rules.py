"""The decisions that need no cluster."""

import gzip
import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostplane.api.cluster import HCP
from hostplane.api.extension_charts import OciRepository
from hostplane.api.extensions import REGISTRATION
from hostplane.errors import InputError
from hostplane.extensions import archive, conditions, health, helm_yaml, placement, selecting, shaping, values
from hostplane.extensions.failures import InvalidError, Verdict
from hostplane.kube import kinds, selectors
from hostplane.kube.objects import Key, condition
from tests.extensions.support import chart, config_map, noted, workload

WORKER = {"kind": "Worker", "type": "azure"}
DNS = {"kind": "Extension", "type": "dns"}
AZURE = placement.cluster_of(HCP.new("a", "ns", spec={"platform": {"azure": {}}}), "a")
ASKER = placement.cluster_of(HCP.new("b", "ns", metadata={"labels": {"env": "prod"}}, spec={"extensions": [DNS]}), "b")
PROD = {"matchLabels": {"env": "prod"}}


def registration(*offers, **deployment):
    return REGISTRATION.new("r", spec={"resources": list(offers), "deployment": deployment})


def places(registered, clusters, in_use=()):
    return [each.id if each else "seed" for each in placement.places(registered, {}, clusters, set(in_use))]


@pytest.mark.parametrize(
    ("registered", "clusters", "expected"),
    [
        (registration(WORKER), [ASKER], []),
        (registration(WORKER), [AZURE], ["seed"]),
        (registration(DNS), [AZURE, ASKER], ["seed"]),
        (registration(DNS | {"clusterCompatibility": ["seed"]}), [ASKER], []),
        (registration(DNS | {"autoEnable": ["shoot"]}), [], []),
        (registration(DNS | {"globallyEnabled": True}), [AZURE], ["seed"]),
        (registration(policy="Always"), [], ["seed"]),
        (registration(policy="Always", seedSelector=PROD), [], []),
        (registration(policy="AlwaysExceptNoShoots"), [], []),
        (registration(policy="AlwaysExceptNoShoots"), [AZURE], ["seed"]),
        (registration(clusterSelector={}), [AZURE, ASKER], ["a", "b"]),
        (registration(WORKER, clusterSelector={}), [AZURE, ASKER], ["a"]),
        (registration(WORKER, policy="Always", clusterSelector=PROD), [AZURE, ASKER], ["b"]),
    ],
)
def test_where_it_is_installed(registered, clusters, expected):
    assert places(registered, clusters) == expected


def test_one_in_use_stays_unless_a_selector_drops_it():
    assert places(registration(DNS), [], ["r"]) == ["seed"]
    assert places(registration(DNS, clusterSelector=PROD), [AZURE], ["r.a"]) == []


OFFERS = st.sampled_from([WORKER, DNS, DNS | {"clusterCompatibility": ["seed"]}])


@given(st.lists(OFFERS, max_size=2), st.sampled_from([None, {}, PROD]), st.sets(st.sampled_from(["env"])))
def test_a_demand_is_either_installed_or_reported(offers, selector, keys):
    cluster = placement.Cluster("c", Key("ns", "c"), dict.fromkeys(keys, "prod"), asked=ASKER.asked)
    registered = registration(WORKER | {"type": "other"}, *offers, clusterSelector=selector)
    assert bool(places(registered, [cluster])) != bool(placement.unmet(cluster, [registered]))


@pytest.mark.parametrize(
    ("text", "picks"),
    [
        ("", True),
        ("env=prod", True),
        ("env==prod, !gpu", True),
        ("env!=prod", False),
        ("gpu", False),
        ("env=", False),
        ("env in (dev, prod),a.io/b notin (c)", True),
    ],
)
def test_selectors_read_as_kubectls(text, picks):
    assert selectors.matches(selecting.parse(text), {"env": "prod"}) == picks


def tarball(name, type_=tarfile.REGTYPE):
    plain, member = io.BytesIO(), tarfile.TarInfo(name)
    member.type = type_
    with tarfile.open(fileobj=plain, mode="w") as tar:
        tar.addfile(member)
    return gzip.compress(plain.getvalue())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tarball("chart/../../outside"), "escapes"),
        (lambda: tarball("/outside"), "escapes"),
        (lambda: tarball("chart/link", tarfile.SYMTYPE), "a link"),
        (lambda: tarball("chart/values.yaml"), "no Chart.yaml"),
        (lambda: archive.write({"Chart.yaml": b"", "charts/a.tgz": tarball("a/../../b")}), "escapes"),
        (lambda: gzip.compress(bytes(archive.MAX_UNPACKED_BYTES + 1), 1), "more than 32 MiB"),
        (lambda: archive.write(dict.fromkeys(map(str, range(archive.MAX_FILES + 1)), b"")), "over 5000 files"),
        (lambda: b"", "not a whole gzipped tarball"),
    ],
)
def test_bad_archives(make, cause):
    with pytest.raises(InputError, match=cause):
        archive.read(make())


def test_a_packed_subchart_reads_as_a_folder():
    packed = archive.write({"Chart.yaml": b"", "charts/a-1.tgz": chart(files={"crds/a.yaml": ""})})
    assert set(archive.read(packed)) == {"Chart.yaml", "charts/a-1/Chart.yaml", "charts/a-1/crds/a.yaml"}


def test_yaml_is_read_as_helm_reads_it():
    text = (
        "{apiVersion: v1, kind: K, metadata: {name: a}, x: 1, x: [y, 12:30, 0644, 0o644, 1e3, 2027-01-01, =, {80: a}]}"
    )
    assert helm_yaml.load(text.encode())[0]["x"] == [True, "12:30", 420, 420, 1000, "2027-01-01", "=", {"80": "a"}]


@given(st.text("yn01789eox.:_-+~ ", max_size=6) | st.text(max_size=8) | st.integers() | st.booleans() | st.none())
def test_yaml_keeps_every_value(value):
    assert helm_yaml.load(helm_yaml.dump([config_map("a", key=value)]))[0]["data"] == {"key": value}


@given(
    st.recursive(st.text("a"), lambda inner: st.lists(inner) | st.dictionaries(st.just("name"), inner), max_leaves=6)
)
def test_names_are_found_whatever_stands_between_them(noise):
    metadata = {"labels": noise, "name": "a", "more": noise, "namespace": "b"}
    obj = {"first": noise, "kind": "Pod", "spec": noise, "metadata": metadata, "apiVersion": "v1"}
    manifest = helm_yaml.dump([obj, {"spec": obj}, obj]).decode() + "---\n" + "[" * 1000
    assert helm_yaml.names(manifest) == [kinds.POD.new("a", "b")] * 2


TREES = st.recursive(st.integers(), lambda inner: st.dictionaries(st.sampled_from("ab"), inner), max_leaves=5)
VALUES = st.dictionaries(st.sampled_from("ab"), TREES)


@given(VALUES, VALUES)
def test_higher_values_win_and_lose_no_key(lower, higher):
    merged = values.merge(lower, higher)
    assert merged.keys() == lower.keys() | higher.keys()
    assert values.merge(merged, higher) == merged == values.merge(higher, merged)


def test_standard_values_yield_to_a_strict_schema():
    strict = {"additionalProperties": False, "properties": {"gardener": {}}}
    standard = {"gardener": 1, "hostplane": 2}
    assert values.permitted(standard, {"$ref": "#/$defs/root", "$defs": {"root": strict}}) == {"gardener": 1}
    assert values.permitted(standard, {}) == standard


def test_references_are_filled_in_once():
    resources = {"a": {"b.c": "{{ .resources.a.data.b.c }}"}}
    assert values.substitute(["{{.resources.a.data.b.c}} {{ .Release }}"], resources) == [
        "{{ .resources.a.data.b.c }} {{ .Release }}"
    ]
    with pytest.raises(InvalidError, match="nothing for"):
        values.substitute("{{ .resources.a.data.other }}", resources)


def test_a_digest_wins_over_a_tag():
    assert OciRepository(repository="host/a", tag="1", digest="sha256:0").url == "oci://host/a@sha256:0"


def live(kind, spec=None, conditions=None, generation=1, **status):
    listed = [{"type": type_, "status": holds, "reason": "NewReplicaSetAvailable"} for type_, holds in conditions or ()]
    status = {"observedGeneration": 1, "conditions": listed, **status}
    return kind.new("a", metadata={"generation": generation}, spec=spec or {}, status=status)


UP = [("Available", "True"), ("Progressing", "True")]
JOB = kinds.Kind("batch/v1", "Job", "jobs")
ROLLING = {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "25%"}}}
THREE = {"desiredNumberScheduled": 3, "currentNumberScheduled": 3}


@pytest.mark.parametrize(
    ("obj", "healthy", "rolling"),
    [
        (live(kinds.DEPLOYMENT, None, UP, replicas=1), True, False),
        (live(kinds.DEPLOYMENT, None, UP, replicas=2), True, True),
        (live(kinds.DEPLOYMENT, None, UP, generation=2, replicas=1), False, True),
        (live(kinds.DEPLOYMENT, None, UP[:1]), True, True),
        (live(kinds.DEPLOYMENT, None, [*UP, ("ReplicaFailure", "True")], replicas=1), False, False),
        (live(kinds.DEPLOYMENT), False, True),
        (live(kinds.STATEFUL_SET, {"replicas": 2}, readyReplicas=2, updatedReplicas=1), True, True),
        (live(kinds.STATEFUL_SET, updatedReplicas=1), False, False),
        (live(kinds.DAEMON_SET, ROLLING, **THREE, numberUnavailable=1), True, True),
        (live(kinds.DAEMON_SET, ROLLING, **THREE, numberUnavailable=2), False, True),
        (live(kinds.DAEMON_SET, ROLLING, **THREE, numberUnavailable=1, updatedNumberScheduled=3), False, False),
        (live(kinds.DAEMON_SET, numberMisscheduled=1), False, False),
        (live(kinds.REPLICA_SET), False, False),
        (live(kinds.POD, phase="Succeeded"), True, False),
        (live(kinds.POD, phase="Pending"), False, False),
        (live(JOB), True, False),
        (live(JOB, None, [("Failed", "True")]), False, False),
        (live(kinds.CRD, None, [("NamesAccepted", "True")]), False, False),
        (live(kinds.Kind("other.test/v1", "Deployment", "deployments")), True, False),
    ],
)
def test_health(obj, healthy, rolling):
    assert (not health.ailment(obj), bool(health.rollout(obj))) == (healthy, rolling)


def test_what_is_left_to_others_is_preserved():
    def asking(cpu, **more):
        return workload("a", {"resources": {"requests": {"cpu": cpu}}}, **more)

    wanted, running = asking("1", metadata=noted({"preserve-resources": "true"})), asking("2", replicas=5)
    assert shaping.preserving(wanted, running, autoscaled=True)["spec"] == running["spec"]
    assert shaping.preserving(asking("1"), running, autoscaled=False) == asking("1")


def test_a_condition_moves_only_with_its_content():
    old = {"type": "Valid", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "then"}
    before = {"status": {"conditions": [old | {"lastUpdateTime": "then"}]}}
    same, reworded = (
        condition({"status": conditions.next_status(before, {"Valid": Verdict(True, "R", message)}, 0)}, "Valid")
        for message in ("", "new")
    )
    assert same == before["status"]["conditions"][0]
    assert reworded["lastTransitionTime"] == "then" != reworded["lastUpdateTime"]
