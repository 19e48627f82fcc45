"""The machine controller, against a simulated Azure that takes 30 ms for a read and 300 ms for a write."""

import asyncio
import re
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench.homes import new_home
from bench.report import median, seconds
from hostplane.api.cluster import HCP
from hostplane.api.machines import MACHINE, MACHINE_DEPLOYMENT
from hostplane.azure import config
from hostplane.azure.client import ArmClient
from hostplane.components.machine_controller import NAME
from hostplane.components.machine_settings import SETTINGS, Settings
from hostplane.kube import kinds, waiting
from hostplane.kube.informer import Informer
from hostplane.kube.objects import Key, condition
from hostplane.kube.tasks import alongside, settle
from hostplane.machines.azure import resources
from hostplane.machines.azure.spec import Spec
from hostplane.programs.group import STORED
from hostplane.programs.program import Group
from hostplane.programs.supervision import groups_folder
from hostplane.runtimes.processes.health import until_ready
from tests.arm import catalog
from tests.arm.simulator import Simulator
from tests.arm.traffic import Throttle
from tests.machines.azure.support import SERVER, SSH_KEY, deployment
from tests.platforms.support import azure, credentials, made, network

QUICK = {"read_latency": 0.03, "write_latency": 0.3, "operation_time": None}
CLUSTER = "bench"


async def run(report, options):
    await _scene(report, 100, "", QUICK)
    if options.large:
        await _scene(report, 1000, "", QUICK)
        slow = QUICK | {"operation_time": 5, "poll_retry_after": 5}
        await _scene(report, 100, ", operations of 5 s and Azure's throttling", slow, throttled=True)


async def _scene(report, count, note, settings, throttled=False):
    def simulator():
        return Simulator(**settings, throttle=Throttle() if throttled else None).in_thread()

    with simulator() as arm:
        network(arm)
        floor = await _bare_writes(arm, count)
    with simulator() as arm:
        network(arm)
        async with new_home() as hostplane:
            await hostplane("up")
            async with hostplane.client() as management:
                await management.apply(credentials())
            await hostplane.apply(CLUSTER, platform={"azure": azure(arm)})
            async with hostplane.client(CLUSTER) as inside:
                if count == 100 and not throttled:
                    report.add("A deleted Role is back", await median(lambda: _role_back(inside), 5), at_most=0.5)
                pid = await _give_public_address(hostplane)
                arm.log.clear()
                title, taken = f"{count} Azure machines{note}", await _create(inside, count)
            report.add(title, taken, baseline=floor, against="their NICs and VMs alone", ratio_at_most=2)
            report.add(f"{title}: reads for each", len(arm.log.reads) / count, "")
            peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
            report.add(f"{title}: the controller's peak memory", peak, "MiB", at_most=80 if count == 100 else None)
            report.add(f"{title}: deleting their cluster", await seconds(hostplane("delete", CLUSTER, "--yes")))
        assert not made(arm)


async def _bare_writes(arm, count):
    """The simulator's own limit: all NICs and VMs at once, with no cluster."""
    cloud, size = config.from_dict(arm.cloud_config(), "cloud.conf"), resources.Size.of(catalog.skus("", [])[0])

    async def make(place):
        await client.put(place.nic, resources.nic(place, Spec(), ("IPv4",), {}))
        await client.put(place.vm, resources.vm(place, Spec(), size, "ubuntu", SSH_KEY, "#cloud-config"))

    async with await ArmClient.connect(cloud, arm.environ) as client:
        return await seconds(settle(make(resources.Place(cloud, "bare", f"{i}", f"vm-{i}")) for i in range(count)))


async def _role_back(inside):
    await inside.delete(kinds.ROLE, NAME, "kube-system")
    return await seconds(waiting.until(inside, kinds.ROLE, NAME, "kube-system"))


async def _give_public_address(hostplane):
    """Processes listen on loopback, which rules out Azure machines. No VM boots here, so any address will do."""
    async with hostplane.client() as management:
        await management.patch(HCP, Key("default", CLUSTER), {"spec": {"paused": True}})
        await waiting.until(
            management, HCP, CLUSTER, "default", holds=lambda r: condition(r, "Ready")["reason"] == "Paused"
        )

    def changed(program):
        settings = replace(msgspec.json.decode(program.files[SETTINGS], type=Settings), server=SERVER)
        return replace(program, fingerprint="public", files=program.files | {SETTINGS: settings.encode()})

    group = await hostplane.group(CLUSTER)
    stored = msgspec.json.decode((groups_folder(hostplane.home) / group / STORED).read_bytes(), type=Group)
    await hostplane.supervision.put(group, [changed(each) if each.name == NAME else each for each in stored.programs])
    await until_ready(hostplane.supervision, group, NAME)
    return (await hostplane.supervision.states(group))[NAME].pid


async def _create(inside, count):
    """Until every Machine names its VM."""
    machines, done = Informer(inside, MACHINE), set()
    machines.on_touch(lambda each: each["spec"].get("providerID") and done.add(Key.of(each)))
    inside.learn(MACHINE_DEPLOYMENT)
    async with alongside(machines.run()), asyncio.timeout(600):
        await machines.ready()
        began = time.perf_counter()
        await inside.create(deployment(count))
        while len(done) < count:
            await asyncio.sleep(0.01)
        return time.perf_counter() - began
