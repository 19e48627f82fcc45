"""The scenes that bench/cloud.py reports on. Either program plays them, as a process, against the same simulator."""

import asyncio
import contextlib
import json
import re
import sys
import time
from pathlib import Path

import uvloop

from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.objects import Key, condition, dig, encode_secret
from hostplane.kube.tasks import alongside
from hostplane.testing.throwaway import throwaway
from tests.arm import estate
from tests.cloud import upstream
from tests.cloud.stage import COMMAND, ROUTED, UNINITIALIZED, service, staged, unregistered

NODE_IPS = {"loadBalancerBackendPoolConfigurationType": "nodeIP"}
_SECRET = "azure-cloud-provider"
_RELOADING = ("--enable-dynamic-reloading", "--cloud-config=", f"--cloud-config-secret-name={_SECRET}")


class Scene:
    def __init__(self, stage, command, keys):
        self.stage, self.arm, self.figures = stage, stage.arm, {}
        self.nodes, self.services = Informer(stage.kube, kinds.NODE), Informer(stage.kube, kinds.SERVICE, "default")
        self._command, self._keys = command, upstream.TUNED_CONFIG | keys

    async def publish(self, **keys):
        data = encode_secret({"cloud-config": json.dumps(self.arm.cloud_config(**self._keys, **keys))})
        await self.stage.kube.apply(kinds.SECRET.new(_SECRET, "kube-system", data=data))

    @contextlib.asynccontextmanager
    async def program(self, *flags):
        """Started, and shown to work by giving a Node its range."""
        await self.publish()
        [first] = estate.virtual_machines(self.arm, 1, prefix="first")
        node = first.node()
        node["metadata"]["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"] = "true"
        await self.stage.create(node)
        flags = (*ROUTED, "--cluster-cidr=10.128.0.0/12", "--leader-elect", *_RELOADING, *upstream.TUNED_FLAGS, *flags)
        async with self.stage.process(*flags, command=self._command) as process:
            await self.measure("start", lambda: dig(self.nodes.get(first.name), "spec", "podCIDR"))
            yield
            status = Path(f"/proc/{process.pid}/status").read_text()
            self.figures["memory"] = {"MiB": int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024}

    async def measure(self, name, done, *actions):
        """The time until `done`, and the requests until Azure is left in peace."""
        self.arm.log.clear()
        began = time.perf_counter()
        await asyncio.gather(*actions)
        async with asyncio.timeout(1200):
            while not done():
                await asyncio.sleep(0.01)
        seconds, seen = time.perf_counter() - began, -1
        while seen != (seen := len(self._requests())):
            await asyncio.sleep(0.6)
        reads = sum(each.method == "GET" for each in self._requests())
        self.figures[name] = {"s": seconds, "reads": reads, "writes": len(self.arm.log.writes)}

    def _requests(self):
        """Without the route table's periodic check."""
        return [each for each in self.arm.log if each.method != "GET" or "routeTables" not in each.path]

    def served(self):
        return sum(bool(dig(each, "status", "loadBalancer", "ingress")) for each in self.services.values())

    def routed(self):
        return sum(condition(node, "NetworkUnavailable").get("status") == "False" for node in self.nodes.values())

    async def register(self, count):
        machines = estate.virtual_machines(self.arm, count)
        await self.stage.create(*(machine.node() for machine in machines))

    async def bulk(self, count):
        services = [service(f"s{index}") for index in range(count)]
        await self.measure("create", lambda: self.served() == count, self.stage.create(*services))

    async def delete_all(self):
        names = [each["metadata"]["name"] for each in self.services.values() if each["spec"]["type"] == "LoadBalancer"]
        deletions = (self.stage.kube.delete(kinds.SERVICE, name, "default") for name in names)
        await self.measure("delete", lambda: len(self.services.values()) == 1, *deletions)


@contextlib.asynccontextmanager
async def scene(kube, command, keys, **settings):
    async with staged(kube, kube.config, read_latency=0.03, write_latency=0.3, **settings) as stage:
        estate.network(stage.arm)
        made = Scene(stage, command, keys)
        async with alongside(made.nodes.run(), made.services.run()):
            yield made


async def everyday(kube, command=COMMAND):
    """200 Nodes and 50 Services, with node-IP pools."""
    async with scene(kube, command, NODE_IPS) as it:
        *machines, extra = estate.virtual_machines(it.arm, 201)
        async with it.program():
            await it.measure("first route", lambda: it.routed() == 1)
            await it.measure("routes", lambda: it.routed() == 201, it.stage.create(*(each.node() for each in machines)))
            await it.bulk(50)
            await it.measure("one", lambda: it.served() == 51, it.stage.create(service("one")))

            def has_joined():
                return any(
                    each.status and extra.name in str(each.body) and "loadBalancers" in each.path for each in it.arm.log
                )

            await it.measure("node", lambda: has_joined() and it.routed() == 202, it.stage.create(extra.node()))
            await it.publish(maximumLoadBalancerRuleCount=251)
            await it.measure("reload", lambda: it.served() == 52, it.stage.create(service("after-reload")))
            await it.measure("settled", lambda: True, it.publish(maximumLoadBalancerRuleCount=252), asyncio.sleep(2))
            await it.delete_all()
        return it.figures


async def new_nodes(kube):
    """From the first registration of 200 to the last taint lifted, with no pod ranges to hand out."""
    async with scene(kube, COMMAND, NODE_IPS) as it:
        first, *nodes = map(unregistered, estate.virtual_machines(it.arm, 201))

        def initialised():
            return sum(UNINITIALIZED not in dig(node, "spec", "taints", default=[]) for node in it.nodes.values())

        async with it.stage.process("--leader-elect"):
            await it.measure("first", lambda: initialised() == 1, it.stage.create(first))
            await it.measure("initialise", lambda: initialised() == 201, it.stage.create(*nodes))
        return it.figures


async def node_floor(kube):
    """What the API server alone takes for 200 Nodes: each is created, and then its status and its spec are written."""

    async def write(node):
        await kube.create(unregistered(node))
        key = Key("", node.name)
        await kube.patch(kinds.NODE, key, {"status": node.node()["status"]}, "status")
        await kube.patch(kinds.NODE, key, {"spec": {"providerID": node.provider_id, "taints": None}})

    async with scene(kube, COMMAND, {}) as it:
        await it.measure("floor", lambda: True, *map(write, estate.virtual_machines(it.arm, 200)))
        return it.figures["floor"]["s"]


async def bulk(kube, nodes, services, keys, **settings):
    """Services at once, where the Nodes are there already and need no routes."""
    async with scene(kube, COMMAND, keys, **settings) as it:
        await it.register(nodes)
        async with it.program("--configure-cloud-routes=false"):
            await it.measure("ranges", lambda: all("podCIDR" in node["spec"] for node in it.nodes.values()))
            await it.bulk(services)
            await it.delete_all()
        return it.figures


@contextlib.asynccontextmanager
async def cluster():
    async with throwaway(without=["kube-controller-manager", "kube-scheduler"]) as made, Client(made.config) as kube:
        yield kube


async def _print_upstream(path):
    async with cluster() as kube:
        print(json.dumps(await everyday(kube, upstream.command(path))))


if __name__ == "__main__":
    uvloop.run(_print_upstream(sys.argv[1]))
