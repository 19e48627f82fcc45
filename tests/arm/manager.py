"""ARM's protocol: routing, paging and asynchronous operations."""

import asyncio
import re
import uuid
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, urlencode

from tests.arm import catalog, reads, writes
from tests.arm.model import Refusal, clone, group_of, items, kind_of, merge, name_of, parent_of, require, type_of
from tests.arm.store import Record
from tests.arm.traffic import Throttle

_READ_ONLY = (
    "microsoft.compute/virtualmachinescalesets/networkinterfaces",
    "microsoft.compute/virtualmachinescalesets/virtualmachines/networkinterfaces",
    "microsoft.network/privatelinkservices",
    "microsoft.network/publicipprefixes",
)
# The first pattern that matches a path gives the API versions that it accepts.
_VERSIONS = {
    r"/operations?(results)?/": None,
    r"/providers/[^/]+$": ("2021-04-01",),
    r"/virtualmachinescalesets/.*/networkinterfaces": ("2018-10-01",),
    r"/microsoft.compute/skus$": ("2021-07-01",),
    r"/microsoft.compute/disks(/|$)": ("2024-03-02", "2025-01-02"),
    r"/microsoft.compute/": ("2024-11-01", "2025-04-01"),
    r"/microsoft.network/": ("2024-05-01", "2025-05-01"),
}


@dataclass
class Settings:
    """May be changed while the simulator runs. Times are in seconds."""

    read_latency: float = 0
    write_latency: float = 0
    operation_time: float | None = 0.01  # None: writes are done when they are answered
    poll_retry_after: int | None = None
    location_polling: bool = False  # announce operations with Location alone
    page_size: int = 100
    throttle: Throttle | None = None
    link_origin: str | None = None  # where next links and operation URLs point, if not at the simulator
    zones: list = field(default_factory=lambda: list(catalog.ZONES))


class Reply(NamedTuple):
    status: int
    body: dict | None = None
    headers: dict | None = None


class Manager:
    def __init__(self, simulator):
        self._simulator = simulator
        self._store, self._settings = simulator.store, simulator.settings
        self._operations = {}

    def answer(self, request, failure):
        """`failure` is the fault that this write's operation must end with, if any."""
        path, parts = request.path, request.path.lower().split("/")
        _check_version(request)
        if not any(group.split("/")[1:3] == parts[1:3] for group in self._store.groups):
            raise Refusal(404, "SubscriptionNotFound", f"The subscription of {path} could not be found.")
        if parts[3:4] == ["providers"] and request.method == "GET":
            return self._read_subscription(request, parts[2], parts[4:])
        require(len(parts) > 7 and parts[3:6:2] == ["resourcegroups", "providers"], "InvalidRequestUri", path)
        if group_of(path).lower() not in self._store.groups:
            raise Refusal(404, "ResourceGroupNotFound", f"Resource group '{parts[4]}' could not be found.")
        type = type_of(path).lower()
        known = (
            type in _READ_ONLY
            or type in writes.RULES
            or (len(parts) > 9 and reads.child_field("/".join(parts[:9]), parts[9]))
        )
        require(known, "InvalidResourceType", f"The resource type {type} could not be found.")
        is_collection = len(parts) % 2 == 0
        if request.method == "GET":
            if is_collection:
                return self._page(request, reads.in_group(self._store, path, request.query))
            return Reply(200, reads.get(self._store, path, request.query))
        if is_collection or type in _READ_ONLY or request.method not in ("PUT", "PATCH", "DELETE"):
            raise Refusal(405, "MethodNotAllowed", f"{request.method} is not allowed on {path}.")
        return self._write(request, type not in writes.RULES, failure)

    def _read_subscription(self, request, subscription, parts):
        location, zones = self._simulator.location, self._settings.zones
        match parts:
            case ["microsoft.compute"]:
                return Reply(200, catalog.compute_provider(location, zones))
            case ["microsoft.compute", "skus"]:
                here = request.query.get("$filter", location).lower() in (location, f"location eq '{location}'")
                return self._page(request, catalog.skus(location, zones) if here else [])
            case ["microsoft.compute", "locations", _, "vmsizes"]:
                return Reply(200, {"value": catalog.vm_sizes()})
            case [_, "locations", _, "operations", id] if id in self._operations:
                return Reply(200, dict(self._operations[id]), self._poll_headers(self._operations[id]))
            case [_, "locations", _, "operationresults", id] if id in self._operations:
                operation = self._operations[id]
                if "error" in operation:
                    return Reply(400, {"error": operation["error"]})
                return Reply(202 if operation["status"] == "InProgress" else 204, None, self._poll_headers(operation))
            case [namespace, kind] if (type := f"{namespace}/{kind}") in (*writes.RULES, *_READ_ONLY):
                return self._page(request, reads.in_subscription(self._store, subscription, type, request.query))
        raise Refusal(404, "NotFound", f"{request.path} was not found.")

    def _page(self, request, entries):
        """A page goes on after the last key, so a deletion between pages hides nothing else."""
        keyed = {(e.id if isinstance(e, Record) else e.get("id") or e["name"]).lower(): e for e in entries}
        keys = sorted(key for key in keyed if key > request.query.get("$skiptoken", ""))
        shown, view = keys[: self._settings.page_size], reads.wants_instance_view(request.query)
        chosen = (keyed[key] for key in shown)
        page = {"value": [self._store.render(e, view) if isinstance(e, Record) else e for e in chosen]}
        if len(keys) > len(shown):
            query = urlencode({**request.query, "$skiptoken": shown[-1]}, quote_via=quote)
            page["nextLink"] = f"{self._origin}{quote(request.path)}?{query}"
        return Reply(200, page)

    def _write(self, request, is_child, failure):
        id, store, deleting = request.path, self._store, request.method == "DELETE"
        record, exists = store.record(parent_of(id) if is_child else id), store.part(id) is not None
        if deleting and not exists:
            return Reply(204)
        if not record and (request.method == "PATCH" or id.count("/") > 8):
            raise reads.not_found(store, id)
        writes.check_idle(record)
        writes.check_conditions(record, exists, request.headers)
        if deleting and not is_child:
            writes.check_delete(store, record)
            state = "Deleting"
        else:
            require(deleting or isinstance(request.body, dict), "InvalidRequestContent", "The body is no JSON object.")
            body = _parent_with(record, request) if is_child else _new_body(record, request)
            record = writes.put(store, record.id if record else id, body)
            state = "Creating" if not exists and "/microsoft.compute/" in id.lower() else "Updating"
        headers = self._begin(request, record, state, failure)
        if deleting:
            return Reply(202 if headers else 200, None, headers)
        status = 202 if "Location" in headers else 200 if exists else 201
        return Reply(status, reads.get(store, id, {}), headers)

    def _begin(self, request, record, state, failure):
        operation = {"status": "InProgress"}
        record.state, record.busy = state, True
        if self._settings.operation_time is None and not failure:
            self._finish(record, operation, None)
            return {}
        self._operations[id := str(uuid.uuid4())] = operation
        asyncio.get_running_loop().call_later(
            self._settings.operation_time or 0, self._finish, record, operation, failure
        )
        parts = request.path.split("/")
        base = f"{self._origin}/subscriptions/{parts[2]}/providers/{parts[6]}/locations/{self._simulator.location}"
        version, headers = f"?api-version={request.query['api-version']}", self._poll_headers(operation)
        if not self._settings.location_polling:
            headers["Azure-AsyncOperation"] = f"{base}/operations/{id}{version}"
        if self._settings.location_polling or request.method == "DELETE":
            headers["Location"] = f"{base}/operationResults/{id}{version}"
        return headers

    def _finish(self, record, operation, failure):
        with self._simulator.lock:
            deleting = record.state == "Deleting"
            record.state, record.busy = "Failed" if failure else "Succeeded", False
            record.touch()
            operation["status"] = failure.outcome if failure else "Succeeded"
            if failure:
                operation["error"] = {"code": failure.code, "message": failure.message}
            elif self._store.record(record.id) is not record:
                return
            elif deleting:
                self._simulator.remove(record.id)
            elif not record.announced:
                record.announced = True
                if kind_of(record.id) == "virtualmachines":
                    for hook in self._simulator.on_vm_created:
                        hook(self._store.render(record), record.custom_data)

    def _poll_headers(self, operation):
        wait = self._settings.poll_retry_after
        return {"Retry-After": str(wait)} if wait is not None and operation["status"] == "InProgress" else {}

    @property
    def _origin(self):
        return self._settings.link_origin or self._simulator.url


def _check_version(request):
    version = request.query.get("api-version")
    require(version, "MissingApiVersionParameter", "The api-version query parameter is required for all requests.")
    known = next((known for pattern, known in _VERSIONS.items() if re.search(pattern, request.path.lower())), None)
    require(not known or version in known, "InvalidApiVersionParameter", f"{version} is not one of {known}.")


def _new_body(record, request):
    body = clone(request.body)
    if request.method == "PUT":
        return body
    if "/microsoft.network/" in record.id.lower():
        require(body.keys() <= {"tags"}, "InvalidRequestFormat", "Only the tags of a network resource can be patched.")
    return merge(clone(record.document), body) | {key: body[key] for key in body.keys() & {"tags"}}


def _parent_with(parent, request):
    """The parent as it is once a child has been put or deleted."""
    require(request.method != "PATCH", "InvalidRequestFormat", "A child resource cannot be patched.")
    document, name = clone(parent.document), name_of(request.path)
    field = reads.child_field(parent.id, kind_of(request.path))
    by_name = {child["name"].lower(): child for child in items(document, field)}
    if request.method == "DELETE":
        del by_name[name.lower()]
    else:
        by_name[name.lower()] = clone(request.body) | {"name": name}
    document["properties"][field] = list(by_name.values())
    return document
