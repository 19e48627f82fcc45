"""Approving kubelets' serving certificates, each for its own Machine's names and addresses alone."""

import ipaddress
from base64 import b64decode
from collections.abc import Collection

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

from hostplane.components.machine_settings import KUBELET_SERVING
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig
from hostplane.kube.queue import Queue
from hostplane.machines import nodes
from hostplane.machines.world import World

_NODE_USER, _NODES = "system:node:", "system:nodes"
_USAGES = {"digital signature", "key encipherment", "server auth"}
_APPROVED = {"type": "Approved", "status": "True", "reason": "MachineAddresses"}


class Approver:
    """A request that does not pass is left pending: the Machine may yet gain the address, or a person approve it."""

    def __init__(self, world: World) -> None:
        self.queue = Queue("serving-certificates", self._reconcile, workers=8)
        self._world = world
        self._pending = world.requests.index(lambda each: [_node_name(each)] if _is_pending(each) else [])
        world.requests.on_touch(lambda each: self.queue.add(Key.of(each).name))
        world.machines.on_touch(self._machine_changed)

    def _machine_changed(self, machine: Object) -> None:
        for request in self._pending[nodes.name_for(machine)]:
            self.queue.add(Key.of(request).name)

    async def _reconcile(self, name: str) -> None:
        world = self._world
        if (request := world.requests.get(name)) is None or not _is_pending(request):
            return
        node_name = _node_name(request)
        joined = (each for each in world.machines_by_node[node_name] if dig(each, "status", "nodeRef"))
        if (machine := next(joined, None)) is None:
            return
        addresses = [each["address"] for each in machine["status"].get("addresses", [])]
        if problem := objection(request["spec"], node_name, addresses):
            world.events.warning(machine, "CertificateNotApproved", f"request {name} {problem}")
            return
        approval = _APPROVED | {"message": f"The names and addresses are those of Machine {Key.of(machine)}."}
        world.remember(await world.client.replace(request | {"status": {"conditions": [approval]}}, "approval"))


def objection(spec: Object, node_name: str, addresses: Collection[str]) -> str | None:
    """What is wrong with a CertificateSigningRequest's spec, or None."""
    user = _NODE_USER + node_name
    if spec["signerName"] != KUBELET_SERVING or spec.get("username") != user or _NODES not in spec.get("groups", []):
        return "is not a kubelet's request for a serving certificate"
    if not {"server auth"} <= set(spec.get("usages", [])) <= _USAGES:
        return "asks for other uses than serving"
    try:
        pem = b64decode(spec["request"])
        request = x509.load_pem_x509_csr(pem)
        subject = [(each.oid, each.value) for each in request.subject]
        names = list(request.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
        sound = pem.count(b"-----BEGIN") == 1 and request.is_signature_valid
    except x509.ExtensionNotFound:
        return "names no host"
    except (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        sound = False
    if not sound:
        return "is not one well-formed, signed request"
    if len(subject) != 2 or set(subject) != {(NameOID.COMMON_NAME, user), (NameOID.ORGANIZATION_NAME, _NODES)}:
        return f"has another subject than {user} of {_NODES}"
    allowed = {_general_name(each) for each in (node_name, *addresses)}
    if foreign := [str(each.value) for each in names if each not in allowed]:
        return f"names {', '.join(foreign)}, which the Machine does not have"
    return None


def _general_name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        return x509.DNSName(address)


def _node_name(request: Object) -> str:
    return str(request["spec"].get("username", "")).removeprefix(_NODE_USER)


def _is_pending(request: Object) -> bool:
    return not dig(request, "status", "conditions")
