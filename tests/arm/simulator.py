"""The simulator as tests and benchmarks use it.

async with Simulator(page_size=2) as arm:       # or: with Simulator().in_thread() as arm
    estate.network(arm)
    nodes = estate.virtual_machines(arm, 3)
    arm.fail("PUT", "loadBalancers", when="after")
    ...                                         # give the program arm.cloud_config() and arm.environ
    assert len(arm.log.writes) == 3
"""

import asyncio
import contextlib
import tempfile
import threading
from pathlib import Path

import msgspec
from aiohttp import web

from tests.arm import compute, login, reads, tls, writes
from tests.arm.manager import Manager, Reply, Settings
from tests.arm.model import Refusal, clone, kind_of, type_of
from tests.arm.store import Store
from tests.arm.traffic import Fault, Log, Request

SUBSCRIPTION = "00000000-0000-0000-0000-000000000001"
GROUP = "rg"
_MAX_BODY = 4 * 2**20


class Simulator:
    """Keyword arguments other than these are `Settings`. Methods may be called from any thread."""

    def __init__(self, host="127.0.0.1", port=0, location="eastus", **settings):
        self.host, self.port, self.location = host, port, location
        self.settings = Settings(**settings)
        self.store, self.lock = Store(), threading.RLock()
        self.login = login.Login(self)
        self.log, self.faults = Log(), []
        self.on_vm_created = []  # called with (vm, custom data as bytes), in the simulator's loop; must not block
        self.on_vm_deleted = []  # called with (vm)
        self._manager = Manager(self)
        self.add_group(GROUP)

    async def __aenter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="arm-")
        self.ca_file = Path(self._folder.name, "ca.pem")
        app = web.Application(client_max_size=_MAX_BODY)
        app.add_routes([*self.login.routes(), web.route("*", "/subscriptions/{rest:.+}", self._serve)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        context = tls.server_context(self.host, self.ca_file)
        await web.TCPSite(self._runner, self.host, self.port, ssl_context=context, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        self._folder.cleanup()

    @contextlib.contextmanager
    def in_thread(self):
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        with contextlib.ExitStack() as stack:
            thread.start()
            stack.callback(loop.close)
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, loop.stop)
            asyncio.run_coroutine_threadsafe(self.__aenter__(), loop).result()
            stack.callback(lambda: asyncio.run_coroutine_threadsafe(self.__aexit__(), loop).result())
            yield self

    @property
    def url(self):
        return f"https://{self.host}:{self.port}"

    @property
    def environ(self):
        return {"SSL_CERT_FILE": str(self.ca_file)}

    def cloud_config(self, base=None, **keys):
        """A cloud.conf for `estate.network`, or `base` (such as a captured one), that leads here."""
        default = {
            "cloud": self.login.cloud_name,
            "tenantId": "adfs",
            "subscriptionId": SUBSCRIPTION,
            "aadClientId": login.CLIENT_ID,
            "aadClientSecret": login.CLIENT_SECRET,
            "resourceGroup": GROUP,
            "location": self.location,
            "vmType": "standard",
            "vnetName": "vnet",
            "subnetName": "nodes",
            "securityGroupName": "nsg",
            "routeTableName": "rt",
            "loadBalancerSku": "standard",
        }
        return (base or default) | {"resourceManagerEndpoint": self.url} | keys

    def id(self, type, *names, group=GROUP):
        """Such as id("Microsoft.Network/virtualNetworks/subnets", "vnet", "nodes")."""
        namespace, *kinds = type.split("/")
        levels = "/".join(f"{kind}/{name}" for kind, name in zip(kinds, names, strict=True))
        return f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}/providers/{namespace}/{levels}"

    def add_group(self, name, subscription=SUBSCRIPTION):
        with self.lock:
            self.store.groups.add(f"/subscriptions/{subscription}/resourceGroups/{name}".lower())

    def seed(self, *documents):
        """Store documents as they are, unchecked and unlogged: a captured `armBefore`, or someone else's edit."""
        with self.lock:
            for document in documents:
                writes.seed(
                    self.store, {"location": self.location} | document if document["id"].count("/") == 8 else document
                )
                if kind_of(document["id"]) == "subnets":
                    self.store.owner(document["id"]).document.setdefault("location", self.location)

    def get(self, id):
        """A resource or child as ARM shows it, with its instance view; None if there is none."""
        with self.lock:
            return reads.get(self.store, str(id), {"$expand": "instanceView"}) if self.store.owner(str(id)) else None

    def all(self, kind=""):
        """The resources whose type ends in `kind`, such as "loadBalancers", sorted by id."""
        with self.lock:
            records = [
                record for key, record in sorted(self.store.records.items()) if type_of(key).endswith(kind.lower())
            ]
            return [self.store.render(record, instance_view=True) for record in records]

    def custom_data(self, vm_id):
        return self.store.record(str(vm_id)).custom_data

    def set_power(self, vm_id, power):
        """`power` is such as running, stopped or deallocated."""
        with self.lock:
            vm = clone(self.store.record(str(vm_id)).document)
            vm["properties"]["instanceView"]["statuses"] = compute.instance_view(power)["statuses"]
            self.store.save(vm)

    def remove(self, id):
        """Delete a resource at once, with what `deleteOption` ties to it, as someone else might."""
        with self.lock:
            for record in writes.remove(self.store, self.store.record(str(id))):
                if kind_of(record.id) == "virtualmachines" and record.announced:
                    for hook in self.on_vm_deleted:
                        hook(record.document)

    def fail(self, method=".*", path="", **how):
        """Add a `Fault` and return it. `faults.clear()` ends them all."""
        self.faults.append(fault := Fault(method, path, **how))
        return fault

    async def _serve(self, http):
        request = Request(http.method, http.path, dict(http.query), http.headers, _json(await http.read()))
        self.log.append(request)
        if latency := self.settings.read_latency if http.method == "GET" else self.settings.write_latency:
            await asyncio.sleep(latency)
        try:
            with self.lock:
                reply = self._answer(request)
        except Refusal as refusal:
            reply = Reply(refusal.status, refusal.body, refusal.headers)
            request.error = refusal.body["error"]["code"]
        request.status = reply.status
        if not reply.status and http.transport:
            http.transport.abort()
        body = None if reply.body is None else msgspec.json.encode(reply.body)
        return web.Response(
            status=reply.status or 500, body=body, headers=reply.headers, content_type="application/json"
        )

    def _answer(self, request):
        principal = self.login.principal(request.headers.get("Authorization", ""))
        remaining = self.settings.throttle.admit(request, principal) if self.settings.throttle else {}
        if request.body is not None and not request.headers.get("Content-Type", "").startswith("application/json"):
            raise Refusal(415, "UnsupportedMediaType", "Only application/json is supported.")
        fault = next((fault for fault in self.faults if fault.strikes(request)), None)
        when = fault.when if fault else None
        if when == "before":
            raise fault.refusal()
        reply = self._manager.answer(request, fault if when == "operation" else None)
        if when == "after":
            raise fault.refusal()
        return reply._replace(headers=(reply.headers or {}) | remaining)


def _json(content):
    try:
        return msgspec.json.decode(content)
    except msgspec.DecodeError:
        return None
