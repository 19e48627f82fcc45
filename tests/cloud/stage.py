"""The program between a real API server and the simulator, with no more rights than its manual asks for."""

import asyncio
import contextlib
import json
import os
import re
import socket
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from hostplane import documents, files
from hostplane.cloud import options, program
from hostplane.cloud.services.annotations import PREFIX
from hostplane.kube import kinds
from hostplane.kube.client import NotFoundError
from hostplane.kube.objects import Key, dig
from tests.arm import estate
from tests.arm.simulator import Simulator

MANUAL = Path(__file__).parents[2] / "docs" / "cloud-controller-manager.md"
COMMAND = (sys.executable, "-m", "hostplane.cloud")
QUIET = ("--secure-port=0", "--leader-elect=false", "--configure-cloud-routes=false")
ROUTED = ("--configure-cloud-routes", "--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/16")
INTERNAL = {"azure-load-balancer-internal": "true"}
DENY = {"azure-deny-all-except-load-balancer-source-ranges": "true"}
UNINITIALIZED = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"}


async def eventually(check, seconds=60):
    """The result of `check`, which may be async, once it is true and raises no AssertionError."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            result = await result if asyncio.iscoroutine(result) else result
            assert result, "the condition did not come true"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.03)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def service(name, *ports, notes=None, **spec):
    """A port is a number, or a whole entry. `notes` are annotations without their common beginning."""
    entries = [{"port": port} if isinstance(port, int) else port for port in ports or (80,)]
    entries = [{"name": f"p{index}"} | entry for index, entry in enumerate(entries)]
    metadata = {"annotations": {PREFIX + key: value for key, value in (notes or {}).items()}}
    return kinds.SERVICE.new(name, "default", metadata=metadata, spec={"type": "LoadBalancer", "ports": entries} | spec)


def public_ip(arm, name, address, **tags):
    says = {"ipAddress": address, "publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv4"}
    return {
        "id": arm.id("Microsoft.Network/publicIPAddresses", name),
        "sku": {"name": "Standard"},
        "tags": tags,
        "properties": says,
    }


def unregistered(instance):
    """The Node as a kubelet makes it."""
    node = instance.node()
    return node | {"spec": {"taints": [UNINITIALIZED]}, "status": {"conditions": node["status"]["conditions"]}}


async def limited_identity(kube):
    """Applies the RBAC objects in the manual, and returns a config for their service account."""
    [text] = re.findall(r"```yaml\n(apiVersion: rbac.*?)```", MANUAL.read_text(), re.DOTALL)
    for each in [
        kinds.SERVICE_ACCOUNT.new("cloud-controller-manager", "kube-system"),
        *documents.load_all(text.encode(), ""),
    ]:
        await kube.apply(each)
    path = kinds.SERVICE_ACCOUNT.path("cloud-controller-manager", "kube-system", "token")
    token = await kube.request("POST", path, {"spec": {"expirationSeconds": 86400}})
    return replace(kube.config, certificate="", key="", token=token["status"]["token"])


@contextlib.asynccontextmanager
async def staged(kube, identity, **settings):
    """An empty Azure and an empty cluster, which is emptied again afterwards."""
    async with Simulator(**{"operation_time": None} | settings) as arm:
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, arm.environ):
            stage = Stage(kube, arm, Path(folder))
            files.write_private(stage.kubeconfig, identity.kubeconfig("test").encode(), durable=False)
            stage.configure()
            try:
                yield stage
            finally:
                await stage.clear()


class Stage:
    def __init__(self, kube, arm, folder):
        self.kube, self.arm, self.folder = kube, arm, folder
        self.kubeconfig, self.cloud_conf = folder / "kubeconfig", folder / "cloud.conf"

    def configure(self, base=None, **keys):
        files.write_private(self.cloud_conf, json.dumps(self.arm.cloud_config(base, **keys)).encode(), durable=False)

    async def populate(self, count=2, **network):
        estate.network(self.arm, **network)
        machines = estate.virtual_machines(self.arm, count)
        await self.create(*(machine.node() for machine in machines))
        return machines

    def flags(self, *more):
        return [f"--kubeconfig={self.kubeconfig}", f"--cloud-config={self.cloud_conf}", *QUIET, *more]

    @contextlib.asynccontextmanager
    async def running(self, *flags):
        """In this process, which spares a second of imports."""
        task = asyncio.create_task(program.run(options.parse(self.flags(*flags))))
        try:
            yield task
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    @contextlib.asynccontextmanager
    async def process(self, *flags, command=COMMAND):
        with (self.folder / "log").open("ab") as log:
            words = [*command, *self.flags(*flags)]
            process = await asyncio.create_subprocess_exec(*words, stdout=log, stderr=log, env=self.arm.environ)
        try:
            yield process
        except Exception as error:
            error.add_note(f"The log ends:\n{(self.folder / 'log').read_text()[-3000:]}")
            error.add_note(f"Azure last refused: {[(str(each), each.error) for each in self.arm.log.refused[-3:]]}")
            raise
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def create(self, *objects):
        return await asyncio.gather(*map(self.kube.create, objects))

    async def put(self, wanted):
        """Create a Service, or give it these annotations and this spec, keeping what was allocated."""
        key = Key.of(wanted)
        if not (held := await self.kube.find(kinds.SERVICE, key.name, key.namespace)):
            return await self.kube.create(wanted)
        ours = [name for name in dig(held, "metadata", "annotations", default={}) if name.startswith(PREFIX)]
        unset = (
            "loadBalancerSourceRanges",
            "loadBalancerIP",
            "externalTrafficPolicy",
            "sessionAffinity",
            "sessionAffinityConfig",
        )
        metadata = {"annotations": dict.fromkeys(ours) | wanted["metadata"]["annotations"]}
        return await self.kube.patch(
            kinds.SERVICE, key, {"metadata": metadata, "spec": dict.fromkeys(unset) | wanted["spec"]}
        )

    async def serve(self, *services):
        """Their addresses, once a whole batch has seen them."""
        for each in services:
            await self.put(each)
        await self.settle()
        return [ip for each in services for ip in await self.ingress(each["metadata"]["name"])]

    async def settle(self):
        """Wait for the end of a batch that saw all edits of Services so far: one that refuses a later marker."""
        mark = str(time.time_ns())
        await self.put(service("marker", notes={"azure-load-balancer-tcp-idle-timeout": mark}))
        await self.event("marker", "SyncLoadBalancerFailed", f"'{mark}'")

    async def remove(self, *names):
        await asyncio.gather(*(self.kube.delete(kinds.SERVICE, name, "default") for name in names))
        for name in names:
            await eventually(lambda name=name: self.is_gone(kinds.SERVICE, name, "default"))

    async def is_gone(self, kind, name, namespace=""):
        return not await self.kube.find(kind, name, namespace)

    async def ingress(self, name):
        held = await self.kube.get(kinds.SERVICE, name, "default")
        return [each["ip"] for each in dig(held, "status", "loadBalancer", "ingress", default=[])]

    async def node(self, name, holds=bool):
        async def check():
            node = await self.kube.get(kinds.NODE, name)
            return holds(node) and node

        return await eventually(check)

    async def event(self, name, reason, text=""):
        async def check():
            events = await self.kube.list_all(kinds.EVENT, fields=f"involvedObject.name={name},reason={reason}")
            return next((each["message"] for each in events if text in each["message"]), None)

        return await eventually(check)

    def parts(self, kind, balancer="kubernetes"):
        """The properties of a load balancer's children."""
        held = self.arm.get(self.arm.id("Microsoft.Network/loadBalancers", balancer))
        return [{"name": each["name"]} | each["properties"] for each in dig(held, "properties", kind, default=[])]

    def security_rules(self):
        [group] = self.arm.all("networkSecurityGroups")
        return [{"name": each["name"]} | each["properties"] for each in group["properties"]["securityRules"]]

    def routes(self):
        [table] = self.arm.all("routeTables")
        return {each["name"]: each["properties"].get("nextHopIpAddress") for each in table["properties"]["routes"]}

    async def clear(self):
        async def drop(held):
            with contextlib.suppress(NotFoundError):
                await self.kube.patch(kinds.SERVICE, Key.of(held), {"metadata": {"finalizers": None}})
            await self.kube.delete(kinds.SERVICE, held["metadata"]["name"], "default")

        await asyncio.gather(
            *map(drop, await self.kube.list_all(kinds.SERVICE, "default", fields="metadata.name!=kubernetes"))
        )
        everything = [
            (kinds.NODE, ""),
            (kinds.EVENT, "default"),
            (kinds.EVENT, "kube-system"),
            (kinds.SECRET, "kube-system"),
        ]
        await asyncio.gather(
            *(self.kube.send("DELETE", kind.path(namespace=namespace)) for kind, namespace in everything)
        )
        for lease in ("cloud-controller-manager", "aks-managed-resource-locker"):
            await self.kube.delete(kinds.LEASE, lease, "kube-system")


def unordered(value):
    """For comparing documents in which the order of lists means nothing."""
    if isinstance(value, dict):
        return {key: unordered(each) for key, each in value.items()}
    if isinstance(value, list):
        return sorted(map(unordered, value), key=lambda each: json.dumps(each, sort_keys=True))
    return value


def rewritten(value, words):
    """`value` with these words replaced in all of its text."""
    pattern = "|".join(rf"{re.escape(word)}\b" for word in sorted(words, key=len, reverse=True)) or "$^"
    return json.loads(re.sub(pattern, lambda match: words[match[0]], json.dumps(value)))
