"""The cloud-node controller: gives a new Node its providerID, labels and addresses, and keeps the addresses true."""

import ipaddress
import time
from dataclasses import replace

from hostplane.azure.errors import ArmError
from hostplane.azure.ids import ResourceId
from hostplane.cloud import flags
from hostplane.cloud.connection import Cloud
from hostplane.cloud.controller import Context, Controller
from hostplane.cloud.nodes import facts
from hostplane.cloud.nodes.inventory import WITH_VIEW, Found, Machine
from hostplane.cloud.resources import properties
from hostplane.cloud.setbacks import Setbacks
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import ConflictError, NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, annotations, dig
from hostplane.kube.tasks import settle

_FRESH = 10.0


class Initialiser(Controller):
    name = "cloud-node"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.watch(context.nodes, lambda node: facts.uid(node) if facts.has_taint(node, facts.UNINITIALIZED) else None)
        self._setbacks = Setbacks()
        self._refresh_at = 0.0

    async def reconcile(self, cloud: Cloud) -> float:
        nodes = list(self.context.nodes.values())
        new = {facts.uid(node): node for node in nodes if facts.has_taint(node, facts.UNINITIALIZED)}
        self._setbacks.keep(new)
        if time.monotonic() >= self._refresh_at:
            self._refresh_at = time.monotonic() + self.options.node_status_update_frequency
        else:
            nodes = [node for uid, node in new.items() if not self._setbacks.holds(uid, cloud)]
        max_age = min(_FRESH, self.options.node_status_update_frequency / 2)
        found = await cloud.inventory.find(list(filter(facts.is_managed, nodes)), max_age)
        await settle(self._attempt(cloud, node, found.get(facts.name(node))) for node in nodes)
        return self._setbacks.next_due(self._refresh_at - time.monotonic())

    async def _attempt(self, cloud: Cloud, node: Object, found: Found) -> None:
        new = facts.has_taint(node, facts.UNINITIALIZED)
        try:
            if isinstance(found, ArmError):
                raise found
            if found:
                node = await self._set_addresses(cloud, node, found)
            elif new and facts.is_managed(node):
                raise HostplaneError("Azure has no VM for this Node")
            if new:
                await self._initialise(node, found and await _with_fault_domain(cloud, found))
        except NotFoundError:
            pass
        except ConflictError:
            self.wake()
        except HostplaneError as error:
            self.events.warning(node, "InitializationFailed" if new else "AddressUpdateFailed", str(error))
            self._setbacks.note(facts.uid(node), cloud)

    async def _set_addresses(self, cloud: Cloud, node: Object, machine: Machine) -> Object:
        public_ip = await cloud.arm.find(ResourceId.parse(machine.public_ip_id)) if machine.public_ip_id else None
        wanted = addresses(node, machine, properties(public_ip).get("ipAddress"))
        held = facts.addresses(node)
        if len(held) == len(wanted) and all(each in held for each in wanted):
            return node
        patch = {"metadata": {"uid": facts.uid(node)}, "status": {"addresses": wanted}}
        return self.context.nodes.remember(await self.kube.patch(kinds.NODE, Key.of(node), patch, "status"))

    async def _initialise(self, node: Object, machine: Machine | None) -> None:
        metadata: Object = {"resourceVersion": node["metadata"]["resourceVersion"]}
        spec: Object = {"taints": [taint for taint in facts.taints(node) if taint["key"] != facts.UNINITIALIZED]}
        if machine:
            metadata["labels"] = labels(machine)
            spec["providerID"] = facts.provider_id(node) or provider_id(machine.id)
        patch = {"metadata": metadata, "spec": spec}
        self.context.nodes.remember(await self.kube.patch(kinds.NODE, Key.of(node), patch))


async def _with_fault_domain(cloud: Cloud, machine: Machine) -> Machine:
    if machine.zone or machine.fault_domain is not None:
        return machine
    vm = await cloud.arm.get(machine.id, WITH_VIEW)
    return replace(machine, fault_domain=dig(vm, "properties", "instanceView", "platformFaultDomain"))


def provider_id(id: ResourceId) -> str:
    return f"azure://{ResourceId(id.subscription, id.group.lower(), id.type, id.names)}"


def labels(machine: Machine) -> dict[str, str]:
    zone = f"{machine.region}-{machine.zone}" if machine.zone else str(machine.fault_domain or 0)
    return {
        "node.kubernetes.io/instance-type": machine.size,
        "topology.kubernetes.io/region": machine.region,
        "topology.kubernetes.io/zone": zone,
        "beta.kubernetes.io/instance-type": machine.size,
        "failure-domain.beta.kubernetes.io/region": machine.region,
        "failure-domain.beta.kubernetes.io/zone": zone,
    }


def addresses(node: Object, machine: Machine, public_ip: str | None) -> list[Object]:
    """As the kubelet's --node-ip asks, if it was given."""
    if not machine.private_ips:
        raise HostplaneError(f"the VM {machine.id.name} has no private address yet")
    known = [("InternalIP", machine.private_ips[family]) for family in sorted(machine.private_ips)]
    known += [("Hostname", facts.name(node)), *([("ExternalIP", public_ip)] if public_ip else [])]
    chosen = []
    for text in flags.listed(annotations(node).get(facts.PROVIDED_IP, "")):
        matches = [each for each in known if each[1] == _canonical(text)]
        if not matches:
            raise HostplaneError(f"the kubelet's --node-ip {text} is not an address of the VM {machine.id.name}")
        chosen += matches
    rest = [each for each in known if each[0] not in dict(chosen)]
    return [{"type": kind, "address": address} for kind, address in chosen + rest]


def _canonical(address: str) -> str:
    try:
        return str(ipaddress.ip_address(address))
    except ValueError:
        return ""
