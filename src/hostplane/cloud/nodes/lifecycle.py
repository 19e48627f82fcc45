"""The node lifecycle controller: of Nodes that are not Ready, deletes those with no VM and taints the stopped ones."""

import logging
import time
from datetime import UTC, datetime

from hostplane.azure.client import Resource
from hostplane.azure.errors import ArmError
from hostplane.cloud.connection import Cloud
from hostplane.cloud.controller import Context, Controller
from hostplane.cloud.nodes import facts
from hostplane.cloud.nodes.inventory import WITH_VIEW
from hostplane.cloud.resources import properties
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, is_true
from hostplane.kube.tasks import settle

log = logging.getLogger(__name__)

SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
_TAINTS = {SHUTDOWN: "NoSchedule", "node.kubernetes.io/out-of-service": "NoExecute"}
_STOPPED = {"powerstate/stopped", "powerstate/deallocated", "powerstate/deallocating"}
_RECHECKS = 20  # in one period, so that an outage of many Nodes does not use up the subscription's reads


class Lifecycle(Controller):
    name = "cloud-node-lifecycle"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.watch(context.nodes, lambda node: _is_back(node) or None)
        self._checked: dict[str, float] = {}

    async def reconcile(self, cloud: Cloud) -> float:
        nodes = list(self.context.nodes.values())
        ailing = {facts.uid(node): node for node in nodes if not is_true(node, "Ready") and facts.is_managed(node)}
        self._checked = {uid: moment for uid, moment in self._checked.items() if uid in ailing}
        due = [*ailing.keys() - self._checked.keys(), *sorted(self._checked, key=self._checked.__getitem__)[:_RECHECKS]]
        self._checked |= dict.fromkeys(due, time.monotonic())
        unnamed = await cloud.inventory.find([ailing[uid] for uid in due if not facts.vm_id(ailing[uid])], max_age=0)

        async def look_after(node: Object) -> None:
            try:
                if _is_back(node):
                    await self._set_taints(node, stopped=False)
                elif isinstance(found := unnamed.get(facts.name(node)), ArmError):
                    raise found
                else:
                    id = found.id if found else facts.vm_id(node)
                    await self._act(cloud, node, await cloud.arm.find(id, WITH_VIEW) if id else None)
            except HostplaneError as error:
                log.warning("Node %s is left as it is: %s", facts.name(node), error)

        await settle(map(look_after, [*filter(_is_back, nodes), *(ailing[uid] for uid in due)]))
        return self.options.node_monitor_period

    async def _act(self, cloud: Cloud, node: Object, vm: Resource | None) -> None:
        age = datetime.now(UTC) - datetime.fromisoformat(node["metadata"]["creationTimestamp"])
        grace = cloud.config.node_instance_not_found_grace_period_in_seconds
        if vm is not None:
            if _is_stopped(vm):
                await self._set_taints(node, stopped=True)
        elif not grace or age.total_seconds() >= grace:
            unchanged = {key: node["metadata"][key] for key in ("uid", "resourceVersion")}
            await self.kube.delete(kinds.NODE, facts.name(node), preconditions=unchanged)
            self.events.normal(node, "DeletingNode", f"Deleted {facts.name(node)}, as its VM no longer exists")

    async def _set_taints(self, node: Object, *, stopped: bool) -> None:
        held = facts.taints(node)
        if stopped:
            missing = [key for key in _TAINTS if not facts.has_taint(node, key)]
            wanted = held + [{"key": key, "effect": _TAINTS[key]} for key in missing]
        else:
            wanted = [taint for taint in held if taint["key"] not in _TAINTS]
        if wanted != held:
            patch = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": wanted}}
            self.context.nodes.remember(await self.kube.patch(kinds.NODE, Key.of(node), patch))


def _is_back(node: Object) -> bool:
    return is_true(node, "Ready") and facts.has_taint(node, SHUTDOWN)


def _is_stopped(vm: Resource) -> bool:
    codes = {each.get("code", "").lower() for each in dig(vm, "properties", "instanceView", "statuses", default=[])}
    return properties(vm).get("provisioningState") == "Succeeded" and not codes.isdisjoint(_STOPPED)
