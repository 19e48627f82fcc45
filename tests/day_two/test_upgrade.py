import psutil
from hypothesis import given
from hypothesis import strategies as st

from hostplane.api import versions
from hostplane.api.cluster import HCP, Spec
from hostplane.components.progress import Upgrade
from hostplane.components.record import Record
from hostplane.errors import InputError
from hostplane.kube import kinds, waiting
from hostplane.kube.objects import condition, dig
from hostplane.operator import admission
from tests.support.observing import restarted


async def test_1_32_to_1_34_with_data_past_an_old_worker_and_a_killed_operator(hostplane):
    async with (
        hostplane.cluster(version="1.32") as name,
        hostplane.client(name) as kube,
        hostplane.client() as management,
    ):
        await kube.create(kinds.SECRET.new("kept", "default", stringData={"key": "value"}))
        await kube.create(kinds.NODE.new("old", status={"nodeInfo": {"kubeletVersion": "v1.29.5"}}))
        before = await hostplane.programs(name)
        for version, cause in (("1.34", "skips a minor"), ("1.32.2", "downgrade"), ("1.33", "old (v1.29.5)")):
            refusal = await hostplane.attempt("upgrade", name, "--version", version)
            assert (refusal.status, cause in refusal.err) == (2, True), refusal.err
        assert (await hostplane.resource(name))["spec"]["version"] == "1.32"
        assert restarted(before, await hostplane.programs(name)) == set()

        await kube.delete(kinds.NODE, "old")
        await hostplane("upgrade", name, "--version", "1.33")
        after = await hostplane.programs(name)
        assert restarted(before, after) == {"kube-apiserver", "kube-controller-manager", "kube-scheduler"}
        began = {program: psutil.Process(state.pid).create_time() for program, state in after.items()}
        assert began["kube-apiserver"] < min(began["kube-controller-manager"], began["kube-scheduler"])

        # The gate is one that 1.33's programs would refuse, while they wait for their turn.
        await hostplane.apply(name, "--no-wait", version="1.34", featureGates={"PodCertificateRequest": False})
        for step in ("API server", "controllers"):
            await waiting.until(
                management,
                HCP,
                name,
                "default",
                holds=lambda each, step=step: (
                    step in condition(each, "Ready")["message"] or each["status"]["version"] == "1.34.3"
                ),
            )
            await hostplane.kill_operator()
        await hostplane("up")
        assert (await hostplane.resource(name))["status"]["version"] == "1.34.3"
        assert (await kube.request("GET", "/version"))["gitVersion"] == "v1.34.3"
        assert {state.starts for state in (await hostplane.programs(name)).values()} == {1}
        assert (await kube.get(kinds.SECRET, "kept", "default"))["data"] == {"key": "dmFsdWU="}
        proxy = await kube.get(kinds.DAEMON_SET, "kube-proxy", "kube-system")
        assert dig(proxy, "spec", "template", "spec", "containers")[0]["image"].endswith(":v1.34.3")


ASKED = st.sampled_from([None, "1.32", "1.32.5", "1.33", "1.33.1", "1.33.9", "1.34", "1.34.0"])


@given(st.lists(st.tuples(ASKED, st.booleans()), max_size=12))
def test_no_sequence_of_edits_takes_an_api_server_back_a_minor_or_past_one(edits):
    record, served = Record(infra_id="x", spec=Spec(), version="1.32.3"), 32
    for asked, advances in edits:
        try:
            record = admission.accept(record, Spec(version=asked), "x")
        except InputError:
            continue
        if advances and (upgrade := record.upgrade):
            done = upgrade.has_begun
            record.version = upgrade.target if done else record.version
            record.upgrade = None if done else Upgrade(upgrade.target, "api-server")
        now = versions.numbers(
            record.upgrade.target if record.upgrade and record.upgrade.has_begun else record.version
        )[1]
        assert served <= now <= versions.numbers(record.version)[1] + 1
        served = now
