"""Nodes on the lab's bridge."""

import asyncio
import itertools
from contextlib import asynccontextmanager

from hostplane.kube.tasks import settle
from hostplane.machines.node import Node, NodeSpec
from tests.lab import images, layout

_hosts = itertools.cycle(layout.SPARE_HOSTS)


def create(name, ip, version=layout.VERSION, **spec):
    """A node that is not started yet, with the pause and busybox images. `spec` takes NodeSpec's fields."""
    defaults = {
        "name": name,
        "bridge": layout.BRIDGE,
        "address": f"{ip}/24",
        "gateway": layout.HOST_IP,
        "kubelet": str(images.program("kubelet", version)),
        "kubeadm": str(images.program("kubeadm", version)),
        "pause_image": images.PAUSE,
        "image_archives": (str(images.pause()), str(images.busybox())),
    }
    return Node.create(layout.folder() / "nodes" / ip, NodeSpec(**defaults | spec))


@asynccontextmanager
async def spare_nodes():
    """A function that starts nodes which belong to no cluster yet. They are destroyed when the block ends."""
    made = []

    async def spare_node(name=None, version=layout.VERSION, *, add_ons=True, **spec):
        """It has a /24 of its own in 10.244.0.0/16, and routes to and from the others' pods.

        `add_ons` imports the kube-proxy and CoreDNS images. `spec` takes NodeSpec's fields.
        """
        host = next(_hosts)
        ip = f"{layout.HOST_IP.rpartition('.')[0]}.{host}"
        node = create(name or f"worker-{host}", ip, version, **{"pod_cidr": f"10.244.{host}.0/24"} | spec)
        made.append(node)
        await node.start()
        if add_ons:
            archives = await asyncio.to_thread(lambda: [images.kube_proxy(version), images.coredns()])
            await settle(map(node.import_image, archives))
        await _connect([each for each in made if each.is_up])
        return node

    try:
        yield spare_node
    finally:
        await settle(node.destroy() for node in made)


async def _connect(nodes):
    routes = {node.spec.pod_cidr: node.spec.ip for node in nodes if node.spec.pod_cidr}
    await settle(node.set_routes({cidr: ip for cidr, ip in routes.items() if ip != node.spec.ip}) for node in nodes)
