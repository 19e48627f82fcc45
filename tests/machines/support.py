"""The machine controller against a real control plane, with a provider whose instances are entries in a dict."""

import asyncio
import itertools
from collections import Counter
from contextlib import asynccontextmanager, nullcontext, suppress
from unittest import mock

import aiohttp
from msgspec.structs import replace

from hostplane import tls
from hostplane.api import model
from hostplane.api.cluster import Spec
from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT, MACHINE_SET, Address
from hostplane.api.platforms import Local, Platform
from hostplane.components import machine_controller
from hostplane.components.component import Cluster
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.objects import Key, condition, dig
from hostplane.machines import main
from hostplane.machines.provider import Instance
from hostplane.programs import catalog
from hostplane.runtimes.processes.folder import ClusterFolder
from hostplane.runtimes.processes.standalone import Standalone
from hostplane.testing.throwaway import throwaway
from tests.support.waiting import eventually

# No kubelet sends heartbeats here.
_SPEC = {"components": {"kube-controller-manager": {"extraArgs": {"node-monitor-grace-period": "1h"}}}}


class DictProvider:
    """`cloudProviderSpec.joins: false` makes instances whose Node never comes."""

    def __init__(self, api):
        self.api, self.instances, self.joins = api, {}, {}
        self.made, self.finds = Counter(), Counter()
        self.most = self.creating = 0
        self.failure = None
        self.gate = asyncio.Event()
        self.gate.set()
        self._numbers = itertools.count(2)

    async def admit(self, config, kubelet_version):
        if config.cloud_provider_spec.get("size") == "huge":
            raise InputError("cloudProviderSpec.size: there is no size huge")
        return replace(config, cloud_provider_spec={"size": "small"} | config.cloud_provider_spec)

    async def find(self, machine):
        self.finds[machine.uid] += 1
        return self.instances.get(machine.uid)

    async def create(self, machine, join):
        self.joins[machine.name] = join
        if self.failure:
            raise self.failure
        self.creating += 1
        try:
            await self.gate.wait()
        finally:
            self.creating -= 1
        number = next(self._numbers)
        instance = Instance(f"test://{machine.uid}", [Address("InternalIP", f"10.1.{number // 256}.{number % 256}")])
        self.instances[machine.uid] = instance
        self.made[machine.uid] += 1
        self.most = max(self.most, len(self.instances))
        if machine.config.cloud_provider_spec.get("joins", True):
            await self.register(machine.name, instance.provider_id.upper())
        return instance

    async def register(self, name, provider_id):
        status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"kubeletVersion": "v1.34.3"}}
        await self.api.create(kinds.NODE.new(name, spec={"providerID": provider_id}, status=status))

    async def delete(self, machine):
        if self.failure:
            raise self.failure
        self.instances.pop(machine.uid, None)

    async def run(self, machines):
        await asyncio.Event().wait()


class Rig:
    def __init__(self, api, cluster, folder):
        self.api, self.cluster, self.folder = api, cluster, folder
        self.provider = DictProvider(api)
        self.context = self._task = None

    def write_files(self, cluster=None, folder=None):
        [workload] = machine_controller.COMPONENT.workloads(cluster or self.cluster)
        for name, content in workload.all_files().items():
            ((folder or self.folder) / name).write_text(content)

    def open(self, context):
        self.context = context
        return nullcontext(self.provider)

    def start(self):
        self._task = asyncio.create_task(main.main(self.folder))

    async def stop(self):
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    async def readiness(self, cluster=None):
        url = (cluster or self.cluster).site.address(machine_controller.NAME).url
        async with aiohttp.ClientSession() as session:
            return await (await session.get(f"{url}/readyz", ssl=tls.client_context(self.cluster.ca))).text()

    async def until_ready(self, cluster=None):
        async def ready():
            return await self.readiness(cluster) == "ok"

        await eventually(ready)

    async def apply(self, obj):
        return await self.api.apply(obj, manager="user")

    async def machines(self):
        return await self.api.list_all(MACHINE)

    async def machine(self, name, reason, namespace="default"):
        """Once its Ready condition has that reason."""

        async def found():
            machine = await self.api.get(MACHINE, name, namespace)
            assert condition(machine, "Ready").get("reason") == reason, machine.get("status")
            return machine

        return await eventually(found)

    async def progressing(self, name, reason="NewMachineSetAvailable", saying=""):
        async def found():
            current = await self.api.get(MACHINE_DEPLOYMENT, name, "default")
            assert dig(current, "status", "observedGeneration") == current["metadata"]["generation"]
            assert condition(current, "Progressing")["reason"] == reason, current["status"]
            assert saying in condition(current, "Progressing")["message"], current["status"]
            return current

        return await eventually(found)

    async def scale(self, name, replicas):
        await self.api.patch(MACHINE_DEPLOYMENT, Key("default", name), {"spec": {"replicas": replicas}}, "scale")

    async def annotate(self, kind, name, annotation, value="true"):
        await self.api.patch(kind, Key("default", name), {"metadata": {"annotations": {annotation: value}}})

    async def set_ready(self, node, status):
        ready = {"type": "Ready", "status": status, "message": "the kubelet is silent"}
        await self.api.patch(kinds.NODE, Key("", node), {"status": {"conditions": [ready]}}, "status")

    async def until_empty(self, *kinds_):
        async def empty():
            for kind in kinds_:
                assert [Key.of(each) for each in await self.api.list_all(kind)] == [], kind.plural
            return True

        await eventually(empty)

    async def tokens(self):
        return await self.api.list_all(kinds.SECRET, "kube-system", fields="type=bootstrap.kubernetes.io/token")

    async def clear(self):
        """Every test ends by showing that deletion leaves nothing."""
        self.provider.failure = None
        self.provider.gate.set()
        for kind in (MACHINE_DEPLOYMENT, MACHINE_SET, MACHINE, kinds.DISRUPTION_BUDGET, kinds.POD):
            with suppress(NotFoundError):
                await self.api.send("DELETE", kind.path(namespace="default"))
        await self.until_empty(MACHINE_DEPLOYMENT, MACHINE_SET, MACHINE, kinds.NODE)
        assert self.provider.instances == {}
        assert await self.tokens() == []
        assert set(self.provider.made.values()) <= {1}
        self.provider.most = 0


@asynccontextmanager
async def running(folder):
    """The program starts before its objects exist, as it does under the operator."""
    async with (
        throwaway(model.read(_SPEC, Spec, ""), without=["kube-scheduler"]) as hosted,
        Client(hosted.config) as api,
    ):
        record = Standalone(hosted.folder).load()
        etcd = catalog.find("etcd", record.version)
        site = ClusterFolder(hosted.folder).site(record.spec, etcd, [machine_controller.NAME, "spare"])
        record.spec = replace(record.spec, platform=Platform(local=Local()))
        api.learn(MACHINE, MACHINE_SET, MACHINE_DEPLOYMENT)
        rig = Rig(api, Cluster(record, site), folder)
        rig.write_files()
        with mock.patch.object(main, "open_provider", rig.open):
            rig.start()
            try:
                assert await eventually(rig.readiness) != "ok"
                for each in machine_controller.COMPONENT.objects(rig.cluster):
                    await api.apply(each)
                await rig.until_ready()
                yield rig
            finally:
                await rig.stop()


def machine_spec(provider_spec=None, **more):
    return {"providerSpec": {"value": {"cloudProvider": "local", "cloudProviderSpec": provider_spec or {}}}, **more}


def machine(name, namespace="default", **spec):
    return MACHINE.new(name, namespace, spec=machine_spec(**spec))


def deployment(name, replicas=1, *, annotations=None, template=None, **spec):
    metadata = {"labels": {"pool": name}, "annotations": annotations or {}}
    return MACHINE_DEPLOYMENT.new(
        name,
        "default",
        spec={
            "replicas": replicas,
            "selector": {"matchLabels": {"pool": name}},
            "template": {"metadata": metadata, "spec": template or machine_spec()},
            **spec,
        },
    )


def names(objects):
    return {Key.of(each).name for each in objects}
