"""Upstream serves one Service of every kind. Then we take over, and print what we wrote to Azure."""

import asyncio
import json
import sys

from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.objects import condition
from tests.arm import estate
from tests.cloud import upstream
from tests.cloud.cluster import dual_stack_cluster
from tests.cloud.stage import DENY, INTERNAL, ROUTED, eventually, public_ip, service, staged

DUAL = {"ipFamilyPolicy": "RequireDualStack"}
UDP = {"port": 53, "protocol": "UDP"}
LB, PROBE = "azure-load-balancer-", "azure-load-balancer-health-probe-"
SERVICES = [
    service("plain", 80, 443, UDP),
    service(
        "twin",
        443,
        80,
        sessionAffinity="ClientIP",
        notes={LB + "tcp-idle-timeout": "30", LB + "disable-tcp-reset": "true"},
    ),
    service("local", 80, UDP, externalTrafficPolicy="Local", notes={PROBE + "interval": "10"}),
    service("local-port", 80, 81, externalTrafficPolicy="Local", notes={"port_80_health-probe_port": "81"}),
    service(
        "dual",
        externalTrafficPolicy="Local",
        loadBalancerSourceRanges=["10.0.0.0/9", "10.128.0.0/9", "fd00::/8"],
        **DUAL,
    ),
    service("six", ipFamilies=["IPv6"]),
    service("labelled", notes={"azure-dns-label-name": "site", "azure-pip-tags": "team=web, owner = them"}),
    service("ip-tags", notes={"azure-pip-ip-tags": "RoutingPreference=Internet", LB + "resource-group": "ips"}),
    service("named", 80, notes={"azure-pip-name": "mine"}),
    service("shares", 81, loadBalancerIP="203.0.113.201", loadBalancerSourceRanges=["0.0.0.0/0"]),
    service(
        "tags", notes={"azure-allowed-service-tags": "Storage, AzureCloud", "azure-allowed-ip-ranges": "192.0.2.0/24"}
    ),
    service("typo", notes={"azure-allowed-ip-ranges": "192.0.2.1/24,198.51.100.0/24"}),
    service("more", notes={"azure-additional-public-ips": "192.0.2.7"}),
    service("translated", notes={"azure-disable-load-balancer-floating-ip": "true"}),
    service(
        "probes",
        80,
        {"port": 81, "appProtocol": "https"},
        82,
        83,
        notes={
            PROBE + "protocol": "http",
            PROBE + "request-path": "/up",
            PROBE + "num-of-probe": "3",
            "port_82_no_probe_rule": "true",
            "port_83_no_lb_rule": "true",
            "port_80_health-probe_port": "10254",
        },
    ),
    service("inner", 80, notes=INTERNAL, **DUAL),
    service("pinned", 80, notes=INTERNAL | {LB + "internal-subnet": "ilb", LB + "ipv4": "10.225.0.9"}),
    service("pinned-too", 81, notes=INTERNAL | {LB + "internal-subnet": "ilb"}, loadBalancerIP="10.225.0.9"),
    service(
        "all-ports",
        UDP,
        80,
        {"port": 90, "protocol": "SCTP"},
        notes=INTERNAL | {LB + "enable-high-availability-ports": "true"},
    ),
    service("locked", notes=INTERNAL | DENY, loadBalancerSourceRanges=["10.1.0.0/16"]),
]


async def main(path, keys):
    async with dual_stack_cluster() as cluster, Client(cluster.config) as kube, staged(kube, cluster.config) as stage:
        arm = stage.arm
        stage.configure(**upstream.TUNED_CONFIG, **keys)
        estate.network(arm, dual_stack=True)
        arm.add_group("ips")
        arm.seed(public_ip(arm, "mine", "203.0.113.201"))
        standalone, flexible = keys["vmType"] == "standard", keys["vmType"] == "vmssflex"
        machines = estate.virtual_machines(arm, 3) if standalone else estate.scale_set(arm, 3, flexible=flexible)
        await stage.create(*(machine.node() for machine in machines))
        flags = (*ROUTED, "--cluster-cidr=10.244.0.0/16,fd00:244::/56", *upstream.TUNED_FLAGS)
        async with stage.process(*flags, command=upstream.command(path)):
            for each in SERVICES:
                await stage.create(each)
                await stage.event(each["metadata"]["name"], "EnsuredLoadBalancer")
            for machine in machines:
                await stage.node(
                    machine.name, lambda node: condition(node, "NetworkUnavailable").get("status") == "False"
                )
        before = [await kube.list_all(kind) for kind in (kinds.NODE, kinds.SERVICE)]
        arm.log.clear()
        opened = stage.security_rules()
        async with stage.running(*flags):
            await stage.settle()
            await eventually(lambda: sum("routeTables" in each.path for each in arm.log.reads) > 1)
        warnings = await kube.list_all(kinds.EVENT, fields="reason=SyncLoadBalancerFailed,involvedObject.name!=marker")
        await stage.remove("marker")
        changed = [
            new["metadata"]["name"]
            for kind, old in zip((kinds.NODE, kinds.SERVICE), before, strict=True)
            for was, new in zip(old, await kube.list_all(kind), strict=True)
            if (was["spec"], was["status"]) != (new["spec"], new["status"])
        ]
        changed += [f"was: {rule}" for rule in opened if rule not in stage.security_rules()]
        changed += [f"is: {rule}" for rule in stage.security_rules() if rule not in opened]
        print(json.dumps([*map(str, arm.log.writes), *changed, *(each["message"] for each in warnings)]))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
