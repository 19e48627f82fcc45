"""One cluster's network and machines, put together."""

import asyncio
import os
import socket
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web

from hostplane.components import local_settings
from hostplane.components.local_settings import Settings
from hostplane.kube import config, kinds
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig
from hostplane.kube.serving import health_app, serving
from hostplane.kube.tasks import alongside, run_all
from hostplane.machines.local import addresses, relay, server
from hostplane.machines.local.fleet import Fleet
from hostplane.machines.local.network import Network
from hostplane.machines.local.store import Store
from hostplane.machines.node import Node
from hostplane.programs import node_requirements


async def run(folder: Path) -> None:
    """Until cancelled. `folder` holds the workload's files."""
    settings = msgspec.json.decode((folder / local_settings.SETTINGS).read_bytes(), type=Settings)
    node_requirements.require()
    data = Path(settings.data)
    os.chdir(data)  # sockets are bound by name alone, as a path may have only 107 bytes
    network, changed = Network(settings.ranges), asyncio.Event()
    store = Store(data / "images", network, folder / local_settings.ADD_ONS)
    fleet = Fleet(data / "machines", network, store, changed.set)

    async with AsyncExitStack() as stack:
        stack.push_async_callback(Node(data / "images").stop)
        stack.push_async_callback(fleet.stop)
        inwards = partial(relay.from_api_server, network)
        outwards = partial(relay.to_api_server, settings.host, settings.api_port)
        stack.callback((await asyncio.start_unix_server(inwards, sock=_bind(local_settings.EGRESS_SOCKET))).close)
        stack.callback((await asyncio.start_server(outwards, sock=network.listen(local_settings.API_PORT))).close)
        await fleet.resume()

        orders = web.AppRunner(server.application(fleet, data / "uploads"), access_log=None, shutdown_timeout=0.1)
        await orders.setup()
        stack.push_async_callback(orders.cleanup)
        await web.SockSite(orders, _bind(local_settings.MACHINES_SOCKET)).start()
        await stack.enter_async_context(serving(health_app(list), settings.host, settings.health_port))
        routing = _keep_routes(folder / local_settings.KUBECONFIG, network, fleet, changed)
        await run_all(network.keep_uplink(), fleet.maintain(), routing)


def _bind(name: str) -> socket.socket:
    Path(name).unlink(missing_ok=True)
    return socket.create_server(name, family=socket.AF_UNIX)


async def _keep_routes(kubeconfig: Path, network: Network, fleet: Fleet, changed: asyncio.Event) -> None:
    """New credentials are taken up here, since a restart would reboot the machines."""
    while not fleet.machines:  # so the first list is not made, and backed off from, before the API server serves
        changed.clear()
        await changed.wait()
    while True:
        async with Client(access := config.load(kubeconfig), agent=local_settings.NAME) as client:
            nodes = Informer(client, kinds.NODE, slim=_range_only)
            nodes.on_touch(lambda _: changed.set())
            async with alongside(nodes.run(), _route(nodes, network, fleet, changed)):
                while config.load(kubeconfig) == access:
                    await asyncio.sleep(2)


async def _route(nodes: Informer, network: Network, fleet: Fleet, changed: asyncio.Event) -> None:
    await nodes.synced.wait()
    while True:
        changed.clear()
        machines = {machine.spec.name: machine.spec.ip for machine in fleet.machines.values()}
        network.route(addresses.pod_routes(nodes.values(), machines))
        await changed.wait()


def _range_only(node: Object) -> Object:
    return {"metadata": node["metadata"], "spec": {"podCIDR": dig(node, "spec", "podCIDR")}}
