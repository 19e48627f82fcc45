"""A management cluster without nodes, and an operator that is run by hand. The fleet's benchmark uses it too."""

import asyncio
import subprocess
from contextlib import asynccontextmanager
from dataclasses import replace

import psutil
from prometheus_client.parser import text_string_to_metric_families

from hostplane.api.cluster import HCP
from hostplane.components import rbac
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.objects import condition, dig
from hostplane.management import definitions
from hostplane.testing.throwaway import throwaway
from tests.support.command import PROGRAM, Hostplane
from tests.support.waiting import eventually

EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
_WRITES = ("POST", "PUT", "PATCH", "DELETE")


class Operator:
    """It signs in as a ServiceAccount, whose rights `Management.grant` decides."""

    def __init__(self, kubeconfig, options):
        self.log = kubeconfig.with_suffix(".log")
        self.process = None
        self._command = [PROGRAM, "operator", f"--kubeconfig={kubeconfig}", *options]

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    async def has_checked_everything(self):
        """Whether it leads, and has made a pass over every cluster."""
        (listening,) = [each for each in psutil.Process(self.process.pid).net_connections() if not each.raddr] or [None]
        if listening is None:
            return False
        async with Client(Config(f"http://127.0.0.1:{listening.laddr.port}")) as client:
            leads = b'hostplane_queue_workers{queue="clusters"}' in await client.send("GET", "/metrics")
            return leads and bool(await client.send("GET", "/readyz"))

    async def stop(self):
        self.process.terminate()
        await asyncio.to_thread(self.process.wait)


class Management:
    def __init__(self, cluster, kube, operator):
        self.kube, self.operator = kube, operator
        self.hostplane = Hostplane(cluster.kubeconfig.parent / "client", cluster.kubeconfig)

    async def grant(self, rules):
        await self.kube.apply(kinds.CLUSTER_ROLE.new("operator", rules=rules))

    async def apply(self, name, **spec):
        """The resource, once the operator has made a whole pass over that spec."""
        await self.kube.apply(HCP.new(name, "default", spec=spec))

        async def observed():
            live = await self.kube.get(HCP, name, "default")
            return dig(live, "status", "observedGeneration") == live["metadata"]["generation"] and live

        return await eventually(observed)

    async def verdict(self, name):
        return condition(await self.kube.get(HCP, name, "default"), "Ready")

    async def writes(self):
        """How many the API server has taken that may be the operator's. Its own controllers use no apply."""
        text = (await self.kube.send("GET", "/metrics")).decode()
        lines = "\n".join(line for line in text.splitlines() if line.startswith("apiserver_request_total"))
        samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
        return int(sum(sample.value for sample in samples if _is_ours(sample.labels)))


def _is_ours(request):
    own_kind = request["resource"] in (HCP.plural, "secrets") and request["verb"] in _WRITES
    return own_kind or request["verb"] in ("APPLY", "DELETE")


@asynccontextmanager
async def management(*options, without=("kube-scheduler",)):
    """`options` are the operator's."""
    async with throwaway(without=without) as cluster, Client(cluster.config, agent="test") as kube:
        kube.learn(HCP)
        await definitions.install(kube)
        await kube.create(kinds.SERVICE_ACCOUNT.new("operator", "kube-system"))
        await kube.create(rbac.bind("operator", "operator", rbac.user("system:serviceaccount:kube-system:operator")))
        path = kinds.SERVICE_ACCOUNT.path("operator", "kube-system", "token")
        token = (await kube.request("POST", path, {"spec": {}}))["status"]["token"]
        kubeconfig = cluster.kubeconfig.with_name("operator")
        kubeconfig.write_text(replace(cluster.config, certificate="", key="", token=token).kubeconfig("operator"))
        managed = Management(cluster, kube, Operator(kubeconfig, options))
        await managed.grant(EVERYTHING)
        managed.operator.start()
        try:
            await eventually(managed.operator.has_checked_everything)
            yield managed
        finally:
            await managed.operator.stop()
