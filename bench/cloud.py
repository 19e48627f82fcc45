"""The cloud-controller-manager, against a simulated Azure that takes 30 ms for a read and 300 ms for a write."""

import json

from bench import cloud_scenes as scenes
from tests.arm.traffic import Throttle
from tests.cloud import upstream

# cloud-provider-azure v1.34.13 with its best settings, on two cores. It initialises Nodes only if it is patched.
RECORDED = {
    "start": {"s": 10.3},
    "routes": {"s": 4.6},
    "create": {"s": 64.3, "reads": 452, "writes": 151},
    "one": {"s": 1.4},
    "node": {"reads": 255},
    "reload": {"s": 11.7},
    "delete": {"s": 64.6, "reads": 448, "writes": 150},
    "memory": {"MiB": 107},
    "initialise": {"s": 1.5, "reads": 400},
    "nics": {"s": 761, "reads": 32857, "writes": 350},
}
# What is measured, and the most that each figure should be.
ROWS = {
    "create": ("50 Services at once", {"s": 3.2, "writes": 62, "reads": 110}),
    "delete": ("Deleting them", {"s": 3.2, "writes": 62, "reads": 110}),
    "nics": ("50 Services at once, NIC pools", {"s": 10, "writes": None, "reads": None}),
    "one": ("One more Service", {"s": 1.1}),
    "node": ("One more Node", {"reads": 10}),
    "routes": ("200 Nodes registered, given ranges and routed", {"s": 2}),
    "initialise": ("200 Nodes registered and initialised", {"s": 1.5, "reads": 20}),
    "start": ("Start to working", {"s": 1.5}),
    "reload": ("One Service right after a reload", {"s": 1.1}),
    "memory": ("Peak memory", {"MiB": 100}),
    "settled": ("Settled, through a reload", {"writes": 0}),
    "throttled": (
        "50 Services, NIC pools, Azure's throttling and polled operations",
        {"s": None, "writes": None, "reads": None},
    ),
    "large": ("200 Services at once, 2,000 Nodes", {"s": None, "writes": None, "reads": None}),
    "large delete": ("Deleting those", {"s": None}),
    "large memory": ("Peak memory, 2,000 Nodes", {"MiB": None}),
}


async def run(report, options):
    live = json.loads(await upstream.sealed("bench.cloud_scenes", options.upstream_ccm)) if options.upstream_ccm else {}
    async with scenes.cluster() as kube:
        ours = await scenes.everyday(kube)
        ours["initialise"] = (await scenes.new_nodes(kube))["initialise"]
        floor = await scenes.node_floor(kube)
        ours["nics"] = (await scenes.bulk(kube, 200, 50, {}))["create"]
        ours["throttled"] = (await scenes.bulk(kube, 200, 50, {}, throttle=Throttle(), operation_time=0.05))["create"]
        large = await scenes.bulk(kube, 2000, 200, scenes.NODE_IPS)
    ours |= {"large": large["create"], "large delete": large["delete"], "large memory": large["memory"]}
    for name, (measure, targets) in ROWS.items():
        theirs, against = (
            (live[name], "upstream, live") if name in live else (RECORDED.get(name, {}), "upstream, recorded")
        )
        for unit, target in targets.items():
            report.add(
                f"Cloud: {measure}", ours[name][unit], unit, baseline=theirs.get(unit), against=against, at_most=target
            )
    report.add(
        f"Cloud: {ROWS['initialise'][0]}", ours["initialise"]["s"], baseline=floor, against="the same writes, bare"
    )
