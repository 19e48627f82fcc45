"""After any sequence of edits, Azure holds what a fresh creation would give."""

import difflib
import json

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from hostplane.kube import kinds
from tests.arm import captured, estate
from tests.cloud.stage import DENY, INTERNAL, public_ip, rewritten, service, staged, unordered

NAMES = ("a", "b", "c")
NOTES = st.sampled_from(
    [
        INTERNAL,
        DENY,
        {"azure-load-balancer-internal-subnet": "ilb"},
        {"azure-load-balancer-resource-group": "ips"},
        {"azure-pip-name": "shared", "azure-load-balancer-resource-group": "rg"},
        {"azure-pip-tags": "team=web"},
        {"azure-pip-tags": "env=test,team=db"},
        {"azure-dns-label-name": "label"},
        {"azure-disable-load-balancer-floating-ip": "true"},
        {"azure-load-balancer-tcp-idle-timeout": "30", "azure-load-balancer-disable-tcp-reset": "true"},
        {"azure-load-balancer-health-probe-protocol": "http"},
        {"azure-allowed-service-tags": "AzureCloud,Storage"},
        {"azure-additional-public-ips": "192.0.2.7"},
    ]
)
SPECS = st.sampled_from(
    [
        {"externalTrafficPolicy": "Local"},
        {"sessionAffinity": "ClientIP"},
        {"loadBalancerSourceRanges": ["10.0.0.0/9", "10.128.0.0/9"]},
        {"loadBalancerSourceRanges": ["198.51.100.0/24"]},
    ]
)


@st.composite
def services(draw):
    name = draw(st.sampled_from(NAMES))
    notes, spec = (
        {k: v for part in draw(st.lists(kind, max_size=4)) for k, v in part.items()} for kind in (NOTES, SPECS)
    )
    # Who wins a contested port or label depends on who came first, so none is contested.
    first = 1000 * (1 + NAMES.index(name)) if "azure-pip-name" in notes else 80
    if notes.pop("azure-dns-label-name", None) and "azure-pip-name" not in notes:
        notes["azure-dns-label-name"] = f"label-{name}"
    if "azure-pip-name" in notes:
        notes["azure-load-balancer-resource-group"] = "rg"
    ports = draw(
        st.sets(st.tuples(st.integers(first, first + 2), st.sampled_from(["TCP", "UDP"])), min_size=1, max_size=3)
    )
    return service(
        name,
        *(
            {"name": f"{protocol.lower()}-{port}", "port": port, "protocol": protocol}
            for port, protocol in sorted(ports)
        ),
        notes=notes,
        **spec,
    )


EDITS = st.one_of(services(), services(), services(), st.sampled_from([*NAMES, 0, 1]))


def build_estate(arm):
    estate.network(arm)
    arm.add_group("ips")
    arm.seed(public_ip(arm, "shared", "203.0.113.201"))
    return estate.virtual_machines(arm, 2)


async def outcome(stage):
    """Without what depends on the order of events: allocated addresses, priorities, and who named a frontend."""
    words = {}
    for held in await stage.kube.list_all(kinds.SERVICE, "default"):
        name = held["metadata"]["name"]
        words |= dict.fromkeys((await stage.ingress(name))[:1], f"address-of-{name}")
    words.pop("203.0.113.201", None)
    for frontend in stage.parts("frontendIPConfigurations"):
        words[f"frontendIPConfigurations/{frontend['name']}"] = frontend["publicIPAddress"]["id"].rpartition("/")[2]
    snapshot = captured.snapshot(stage.arm)
    for rule in snapshot["networkSecurityGroup"]["properties"]["securityRules"]:
        del rule["properties"]["priority"]
    for balancer in snapshot["loadBalancers"]:
        for frontend in balancer["properties"]["frontendIPConfigurations"]:
            del frontend["name"], frontend["properties"]["privateIPAllocationMethod"]
    return unordered(rewritten(snapshot, words))


def differences(*documents):
    return "\n".join(
        difflib.unified_diff(*(json.dumps(each, indent=1, sort_keys=True).splitlines() for each in documents))
    )


@given(
    st.lists(st.lists(EDITS, min_size=1, max_size=4), min_size=4, max_size=6),
    st.sampled_from(["nodeIP", "nodeIPConfiguration"]),
)
@settings(max_examples=12, phases=[Phase.generate])
async def test_edits_end_as_a_fresh_creation_would(cloud_cluster, rounds, pools):
    async with staged(*cloud_cluster) as edited:
        machines = build_estate(edited.arm)
        edited.configure(loadBalancerBackendPoolConfigurationType=pools, tags="owner=us")
        await edited.create(machines[0].node())
        async with edited.running():
            for edits in rounds:
                for edit in edits:
                    if isinstance(edit, dict):
                        await edited.put(edit)
                    elif isinstance(edit, str):
                        await edited.remove(edit)
                    elif await edited.is_gone(kinds.NODE, machines[1].name):
                        await edited.create(machines[1].node())
                    else:
                        await edited.kube.delete(kinds.NODE, machines[1].name)
                await edited.settle()
            await edited.serve(service("last", 9))
        got = await outcome(edited)
        async with staged(*cloud_cluster) as fresh:  # the same cluster, and an Azure that has never seen it
            build_estate(fresh.arm)
            fresh.configure(loadBalancerBackendPoolConfigurationType=pools, tags="owner=us")
            async with fresh.running():
                await fresh.settle()
            expected = await outcome(fresh)
            assert got == expected, differences(got, expected)
