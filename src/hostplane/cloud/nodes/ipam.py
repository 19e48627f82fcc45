"""The node IPAM controller: gives each Node its pod ranges."""

import ipaddress
from collections.abc import Sequence

from hostplane.azure.errors import ArmError
from hostplane.azure.ids import ResourceId
from hostplane.cloud.connection import Cloud
from hostplane.cloud.controller import Context, Controller
from hostplane.cloud.nodes import facts
from hostplane.cloud.nodes.inventory import Machine
from hostplane.cloud.nodes.ranges import Network, Space
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key
from hostplane.kube.tasks import settle

_RETRY_SECONDS = 10


class Allocator(Controller):
    """A range is promised to a Node before the patch is sent. A patch that seems to fail may still have happened, so
    the promise stands until the cache shows that the Node has ranges, or is gone.
    """

    name = "node-ipam"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.watch(context.nodes, facts.uid)
        self.watch(context.all_nodes, facts.uid)
        self._promised: dict[str, list[Network]] = {}
        self._latest: dict[int, Network] = {}

    async def reconcile(self, cloud: Cloud) -> float | None:
        masks = await self._masks(cloud, self._waiting())
        # No await comes between reading the cache and promising.
        waiting = self._waiting()
        lacking = {facts.uid(node) for node in self.context.all_nodes.values() if not facts.pod_ranges(node)}
        self._promised = {uid: ranges for uid, ranges in self._promised.items() if uid in lacking}
        if not waiting:
            return None
        spaces = self._spaces()
        for node in waiting:
            if facts.uid(node) not in self._promised and facts.uid(node) in masks:
                self._promise(node, spaces, masks[facts.uid(node)])
        await settle(self._assign(node) for node in waiting if facts.uid(node) in self._promised)
        return _RETRY_SECONDS

    def _waiting(self) -> list[Object]:
        nodes = self.context.all_nodes.values()
        waiting = [node for node in nodes if not facts.pod_ranges(node) and self.context.nodes.get(facts.name(node))]
        return sorted(waiting, key=lambda node: (node["metadata"]["creationTimestamp"], facts.name(node)))

    def _spaces(self) -> list[Space]:
        held = (each for node in self.context.all_nodes.values() for each in facts.pod_ranges(node))
        taken = [ipaddress.ip_network(each, strict=False) for each in held]
        taken += [each for ranges in self._promised.values() for each in ranges]
        return [Space(whole, [*taken, *self.options.service_cluster_ip_range]) for whole in self.options.cluster_cidr]

    def _promise(self, node: Object, spaces: list[Space], masks: Sequence[int]) -> None:
        ranges = []
        for whole, space, mask in zip(self.options.cluster_cidr, spaces, masks, strict=True):
            if not (free := space.take(mask, self._latest.get(whole.version))):
                self.events.warning(node, "CIDRNotAvailable", f"{whole} has no free /{mask} left")
                return
            ranges.append(free)
        self._promised[facts.uid(node)] = ranges
        self._latest = {each.version: each for each in ranges}

    async def _assign(self, node: Object) -> None:
        ranges = list(map(str, self._promised[facts.uid(node)]))
        patch = {"metadata": {"uid": facts.uid(node)}, "spec": {"podCIDR": ranges[0], "podCIDRs": ranges}}
        self.context.all_nodes.remember(await self.kube.patch(kinds.NODE, Key.of(node), patch))

    async def _masks(self, cloud: Cloud, nodes: list[Object]) -> dict[str, list[int]]:
        """By uid, in the order of --cluster-cidr. A Node is left out while Azure cannot say."""
        wholes = self.options.cluster_cidr
        masks = {facts.uid(node): list(map(self.options.mask_size, wholes)) for node in nodes}
        if self.options.cidr_allocator_type != "CloudAllocator":
            return masks
        managed = list(filter(facts.is_managed, nodes))
        found = await cloud.inventory.find(managed)
        tags: dict[str, dict[str, str]] = {"": {}}
        for node in managed:
            machine = found[facts.name(node)]
            try:
                if not isinstance(machine, Machine):
                    raise machine or ArmError(404, "NotFound", "there is no VM for this Node")
                if machine.set_id not in tags:
                    tags[machine.set_id] = (await cloud.arm.get(ResourceId.parse(machine.set_id))).get("tags") or {}
            except ArmError as error:
                self.events.warning(node, "CIDRAssignmentFailed", str(error))
                del masks[facts.uid(node)]
                continue
            for index, whole in enumerate(wholes):
                text = tags[machine.set_id].get(f"kubernetesNodeCIDRMaskIPV{whole.version}", "")
                if text.isdecimal() and int(text):
                    masks[facts.uid(node)][index] = int(text)
        return masks
