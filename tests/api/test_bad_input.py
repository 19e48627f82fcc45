"""What is refused, by our commands before anything starts and by the API server for kubectl."""

import ipaddress

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from hostplane.api import crds, validation, versions
from hostplane.api.cluster import HCP, RESOURCE, spec_of
from hostplane.api.networking import Networking
from hostplane.cli import root
from hostplane.errors import InputError
from hostplane.kube.client import ApiError
from hostplane.kube.objects import Key
from hostplane.pki import certificates
from hostplane.programs import catalog
from tests.support.command import manifest
from tests.support.programs import run

AUTHORITY = certificates.new_authority("test")
IN_THE_CRD = [
    ({"netwrking": {}}, "netwrking"),
    ({"version": 1.30}, "version"),
    ({"version": "1.20"}, "choose from 1.32, 1.33, 1.34"),
    ({"version": "latest"}, "version"),
    ({"availability": "Most"}, "availability"),
    ({"networking": {"podCIDRs": ["10.96.0.0/12"]}}, "overlaps serviceCIDRs"),
    ({"networking": {"podCIDRs": ["10.244.0.1/16"]}}, "podCIDRs"),
    ({"networking": {"serviceCIDRs": ["banana"]}}, "serviceCIDRs"),
    ({"components": {"kube-proxy": {}}}, "kube-proxy"),
    ({"components": {"kube-controller-manager": {"extraArgs": {"root-ca-file": "/x"}}}}, "sets --root-ca-file itself"),
    ({"components": {"etcd": {"extraArgs": {"unsafe-no-fsync": "true"}}}}, "sets --unsafe-no-fsync itself"),
    ({"ttl": "2 days"}, "ttl"),
]
IN_CODE = [
    ({"version": 1.30}, "put it in quotes"),
    ({"networking": {"podCIDRs": ["10.244.0.0/16", "fd00::/56"]}}, "same IP families"),
    ({"networking": {"podCIDRs": ["10.1.0.0/16", "10.2.0.0/16"]}}, "one IPv4 and one IPv6"),
    ({"networking": {"serviceCIDRs": ["11.0.0.0/8"]}}, "between /12 and /28"),
    ({"serviceCA": "not PEM"}, "spec.serviceCA is not a bundle"),
    ({"serviceCA": AUTHORITY.certificate + AUTHORITY.certificate[:200]}, "spec.serviceCA is not a bundle"),
    ({"serviceCA": AUTHORITY.certificate + AUTHORITY.key}, "holds a private key"),
    ({"featureGates": {"WatchLst": True}}, "no gate WatchLst; did you mean WatchList?"),
    ({"featureGates": {"SidecarContainers": False}}, "locked to true"),
    ({"components": {"kube-scheduler": {"extraArgs": {"--v": "2"}}}}, "bare flag name"),
    ({"components": {"kube-apiserver": {"extraArgs": {"event-tll": "1h"}}}}, "did you mean event-ttl?"),
    ({"components": {"etcd": {"image": "etcd:3"}}}, "processes run no images"),
    ({"components": {"kube-apiserver": {"extraArgs": {"profiling": True}}}}, "put it in quotes"),
    ({"components": {"kube-scheduler": {"extraArg": {}}}}, "kube-scheduler: unknown field `extraArg`"),
    ({"sleepAfter": "1h", "audit": {"rules": [{"level": "None"}]}}, "counts requests by the audit log"),
    ({"sleepAfter": "0s"}, "at least 1s"),
    ({"certificateLifetime": "1s"}, "between 30s"),
]


def command(home, *arguments, stdin=""):
    result = CliRunner().invoke(root, arguments, input=stdin, env={"HOSTPLANE_HOME": str(home)}, catch_exceptions=False)
    assert not home.exists(), "something was started"
    return result


@pytest.mark.parametrize(("spec", "cause"), IN_THE_CRD + IN_CODE)
def test_apply_refuses_a_file_whole(tmp_path, spec, cause):
    result = command(tmp_path / "home", "apply", "-f", "-", stdin=f"{manifest('good')}---\n{manifest('bad', **spec)}")
    assert result.exit_code == 2
    assert cause in result.stderr
    assert "BEGIN" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["create", "Bad_Name"], "", "not a valid name"),
        (["create", "a" * 64], "", "at most 63"),
        (["create", "a", "--version", "2.0"], "", "spec.version"),
        (["create", "a", "--timeout", "soon"], "", "not a duration"),
        (["create", "a", "-n", "../x"], "", "not a valid name"),
        (["apply", "-f", "absent.yaml"], "", "cannot read absent.yaml"),
        (["apply", "-f", "-"], "# nothing\n", "no resources"),
        (["apply", "-f", "-"], "kind: Pod\napiVersion: v1", "Pod"),
        (["apply", "-f", "-"], f"{manifest('a')}---\n{manifest('a')}", "given twice"),
        (["apply", "-f", "-"], "kind: Secret\napiVersion: v1", "has no metadata.name"),
        (["apply", "-f", "-"], "spec:\n\tversion: x", "a tab in the indentation"),
        (["list", "--kubeconfig", "absent"], "", "cannot read"),
        (["kubeconfig"], "", "either"),
    ],
)
def test_wrong_usage_exits_with_2(tmp_path, arguments, stdin, cause):
    result = command(tmp_path / "home", *arguments, stdin=stdin)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


@pytest.fixture(scope="module")
async def management(hostplane):
    async with hostplane.client() as client:
        yield client


@pytest.mark.parametrize(("spec", "cause"), IN_THE_CRD)
async def test_the_api_server_refuses_it_too(management, spec, cause):
    with pytest.raises(ApiError, match=cause):
        await management.create(HCP.new("bad", "default", spec=spec), dry_run=True)


async def test_kubectl_can_apply_explain_and_wait_and_cannot_change_what_is_fixed(hostplane, management):
    path = (await catalog.ensure(["kubectl"], versions.resolve("")))["kubectl"].path
    kubectl = [path, f"--kubeconfig={hostplane.home}/kubeconfig", f"--cache-dir={hostplane.home}/kubectl"]
    assert "Where pods get their addresses" in await run(*kubectl, "explain", "hcp.spec.networking.podCIDRs")
    await run(*kubectl, "apply", "-f", "-", stdin=manifest("plain", version="1.34"))
    await run(*kubectl, "wait", "hcp/plain", "--for=condition=Ready", "--timeout=120s")
    assert (await run(*kubectl, "get", "hcp", "plain", "--no-headers")).split()[:4] == [
        "plain",
        "1.34.3",
        "True",
        "Ready",
    ]
    for change in ({"networking": {"podCIDRs": ["10.1.0.0/16"]}}, {"availability": "HighlyAvailable"}):
        with pytest.raises(ApiError, match="cannot change"):
            await management.patch(HCP, Key("default", "plain"), {"spec": change})
        assert (await hostplane.attempt("apply", "-f", "-", stdin=manifest("plain", **change))).status == 2
    await run(*kubectl, "delete", "hcp", "plain")


def test_every_field_has_a_description():
    def undescribed(schema, path):
        for name, field in schema.get("properties", {}).items():
            yield from [f"{path}.{name}"] * ("description" not in field)
            yield from undescribed(field.get("items", field), f"{path}.{name}")

    assert list(undescribed(crds.definition(RESOURCE)["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "")) == []


@given(st.integers(8, 28), st.integers(16, 124))
def test_each_node_gets_a_range_that_the_controller_manager_accepts(v4, v6):
    ranges = (f"10.0.0.0/{v4}", f"fd00::/{v6}")
    for pods, size in zip(
        map(ipaddress.ip_network, ranges), Networking(ranges).node_mask_sizes().values(), strict=True
    ):
        assert pods.prefixlen < size <= min(pods.prefixlen + 16, pods.max_prefixlen - 2)


@pytest.mark.parametrize(
    ("asked", "current", "preferred", "exact"),
    [
        (None, "", (), "1.34.3"),
        (None, "1.32.1", (), "1.32.1"),
        ("1.33", "1.33.1", ("1.33.9",), "1.33.1"),
        ("1.33", "1.32.3", ("1.34.0", "1.33.9"), "1.33.9"),
        ("v1.34.0", "", (), "1.34.0"),
        (None, "", ("1.29.0",), "1.34.3"),
    ],
)
def test_a_minor_is_resolved_once(asked, current, preferred, exact):
    assert validation.check(spec_of({"spec": {"version": asked}}), current, preferred) == exact


@pytest.mark.parametrize(
    ("asked", "current", "cause"), [("1.33", "1.34.3", "downgrade"), ("1.34", "1.32.3", "go to 1.33 first")]
)
def test_downgrades_and_skipped_minors_are_refused(asked, current, cause):
    with pytest.raises(InputError, match=cause):
        validation.check(spec_of({"spec": {"version": asked}}), current)
