"""The objects in a hosted cluster that stand for something outside it, which only its own controllers can remove.

The cluster's administrator decides how many there are and how large, so they are looked at one by one and never kept.
"""

from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec

from hostplane.api.machines import MACHINE, SKIP_DRAIN
from hostplane.api.platforms import Platform
from hostplane.components.azure_cloud import ROUTE_MARKER
from hostplane.kube import kinds
from hostplane.kube.client import Client, KubeError, NotFoundError, decode
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key, annotations, condition, dig, is_deleting

FORCE = "hostplane.dev/force-delete"
"""As "true" on a HostedControlPlane: its deletion leaves them all behind."""

_BALANCER_FINALIZER = "service.kubernetes.io/load-balancer-cleanup"
_PAGE_SIZE = 256
_TEXT_LENGTH = 400


class Leftover(NamedTuple):
    kind: Kind
    key: Key
    title: str
    deleting: bool = False
    skips_drain: bool = False
    problem: str = ""
    """What the object itself says of why it is still there."""


class _Continuation(msgspec.Struct):
    token: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: _Continuation
    items: list[msgspec.Raw] | None = None


async def load_balancers(client: Client, platform: Platform) -> AsyncIterator[Leftover]:
    """A Service that has changed its type keeps the finalizer until its load balancer is gone."""
    if not platform.has_cloud:
        return
    async for service in each(client, kinds.SERVICE):
        finalizers = service["metadata"].get("finalizers", [])
        if service["spec"].get("type") == "LoadBalancer" or _BALANCER_FINALIZER in finalizers:
            ingress = dig(service, "status", "loadBalancer", "ingress", default=[])
            addresses = ", ".join(entry.get("ip") or entry.get("hostname", "") for entry in ingress)
            yield _leftover(kinds.SERVICE, service, "the load balancer of Service", addresses, "")


async def machines(client: Client, platform: Platform) -> AsyncIterator[Leftover]:
    if not platform.has_machines:
        return
    async for machine in each(client, MACHINE):
        ready = condition(machine, "Ready")
        problem = dig(machine, "status", "errorMessage") or (ready.get("status") != "True" and ready.get("message"))
        yield _leftover(MACHINE, machine, "Machine", dig(machine, "spec", "providerID", default=""), problem or "")


async def routes(client: Client, platform: Platform) -> AsyncIterator[Leftover]:
    key, table = Key("kube-system", ROUTE_MARKER), platform.azure and platform.azure.route_table_id
    if table and await client.find(kinds.CONFIG_MAP, key.name, key.namespace):
        yield Leftover(kinds.CONFIG_MAP, key, f"its Nodes' routes in {table}")


IN_ORDER = (load_balancers, machines, routes)
"""Services go first, as a controller that serves them may run on a Machine."""


async def each(client: Client, kind: Kind, namespace: str = "", fields: str = "") -> AsyncIterator[Object]:
    """In pages that shrink until they fit the client's limit."""
    limit, token = _PAGE_SIZE, ""
    while True:
        query = {"limit": str(limit), "continue": token, "fieldSelector": fields}
        try:
            page = msgspec.json.decode(await client.send("GET", kind.path("", namespace), query=query), type=_Page)
        except NotFoundError:  # its CRD never came
            return
        except KubeError as error:
            if type(error) is not KubeError or limit == 1:  # the limit's error has no class of its own
                raise
            limit //= 4
            continue
        for item in page.items or []:
            yield decode(kind, item)
        if not (token := page.metadata.token):
            return


async def explain(client: Client, leftover: Leftover) -> str:
    """Its title, with its latest warning if it has one."""
    warning = leftover.kind is not MACHINE and await latest_warning(client, leftover.kind, leftover.key)
    problem = warning or _line(leftover.problem)
    return f"{leftover.title}: {problem}" if problem else leftover.title


async def latest_warning(client: Client, kind: Kind, key: Key) -> str:
    about, message = f"type=Warning,involvedObject.kind={kind.name},involvedObject.name={key.name}", ""
    async for event in each(client, kinds.EVENT, key.namespace, about):  # their names end in their time
        message = event.get("message", "")
    return _line(message)


def _leftover(kind: Kind, obj: Object, noun: str, detail: str, problem: str) -> Leftover:
    title, finalizers = f"{noun} {Key.of(obj)}", ", ".join(obj["metadata"].get("finalizers", []))
    problem = problem or (f"held by {finalizers}" if finalizers else "")
    title += f" ({_line(detail)})" if detail else ""
    return Leftover(kind, Key.of(obj), title, is_deleting(obj), SKIP_DRAIN in annotations(obj), problem)


def _line(text: str) -> str:
    """It may end up on a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:_TEXT_LENGTH])
