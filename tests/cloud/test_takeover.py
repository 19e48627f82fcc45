import json
import os

import pytest

from tests.cloud import upstream

SHARED = {"clusterServiceLoadBalancerHealthProbeMode": "shared", "disableOutboundSNAT": True, "loadBalancerName": "lb"}


@pytest.mark.by_hand
@pytest.mark.parametrize(
    "keys",
    [
        {"vmType": "standard", "tags": "owner=us"},
        {"vmType": "standard", "loadBalancerBackendPoolConfigurationType": "nodeIP"},
        {"vmType": "vmss", **SHARED},
        {"vmType": "vmssflex"},
    ],
    ids=["nics", "node-ips", "scale-set", "flexible"],
)
async def test_taking_over_from_upstream_changes_nothing(keys):
    assert json.loads(await upstream.sealed("tests.cloud.takeover", os.environ["AZURE_CCM"], json.dumps(keys))) == []
