"""Putting the program together: config, ports, election, caches and controllers."""

import asyncio
import logging
import os
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from hostplane.cloud import serving
from hostplane.cloud.connection import AGENT, Connection
from hostplane.cloud.controller import Context, Controller
from hostplane.cloud.nodes import facts
from hostplane.cloud.nodes.initialiser import Initialiser
from hostplane.cloud.nodes.ipam import Allocator
from hostplane.cloud.nodes.lifecycle import Lifecycle
from hostplane.cloud.nodes.routes import Router
from hostplane.cloud.options import Options
from hostplane.cloud.reloading import Loader
from hostplane.cloud.services.controller import Balancer
from hostplane.kube import config, kinds
from hostplane.kube.client import Client
from hostplane.kube.election import Election, Timing
from hostplane.kube.events import Recorder
from hostplane.kube.informer import Informer
from hostplane.kube.objects import Key
from hostplane.kube.tasks import alongside, run_all

log = logging.getLogger(__name__)

_CONTROLLERS: tuple[type[Controller], ...] = (Initialiser, Lifecycle, Allocator, Router, Balancer)


async def run(options: Options) -> None:
    """Until cancelled, or until the Lease is lost."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        kube = await enter(Client(_cluster(options), agent=AGENT))
        events, connection = Recorder(kube, AGENT), Connection()
        loader = Loader(options, kube, events, connection)
        stack.push_async_callback(connection.swap, None)
        await enter(alongside(loader.run(), events.run()))

        async def delegate(kubeconfig: str) -> Client | None:
            if kubeconfig and not options.kubeconfig:
                return await enter(Client(config.load(Path(kubeconfig)), agent=AGENT))
            return kube if options.kubeconfig or "KUBERNETES_SERVICE_HOST" in os.environ else None

        if options.secure_port:
            reviewers = [
                await delegate(options.authentication_kubeconfig),
                await delegate(options.authorization_kubeconfig),
            ]
            await enter(serving.secure_port(options, lambda: [loader.problem], *reviewers))
        if options.port:
            await enter(serving.plain_port(options, lambda: [loader.problem]))
        await connection.configured.wait()
        if options.leader_elect:
            await enter(_election(options, kube).leading())
        await _control(options, kube, events, connection)


def _cluster(options: Options) -> config.Config:
    server = (options.master if "://" in options.master else f"https://{options.master}").rstrip("/")
    if not options.kubeconfig:
        return config.Config(server) if options.master else config.in_cluster()
    loaded = config.load(Path(options.kubeconfig))
    return replace(loaded, server=server) if options.master else loaded


def _election(options: Options, kube: Client) -> Election:
    lease = Key(options.leader_elect_resource_namespace, options.leader_elect_resource_name)
    timing = Timing(
        options.leader_elect_lease_duration, options.leader_elect_renew_deadline, options.leader_elect_retry_period
    )
    return Election(kube, lease, timing)


async def _control(options: Options, kube: Client, events: Recorder, connection: Connection) -> None:
    """The caches are filled only now, so that they hold all that the previous leader wrote."""
    nodes = all_nodes = Informer(kube, kinds.NODE, slim=facts.slim)
    if options.node_filter_requirements:
        nodes = Informer(kube, kinds.NODE, labels=options.node_filter_requirements, slim=facts.slim)
    services = Informer(kube, kinds.SERVICE)
    informers = {nodes, all_nodes, *([services] if options.runs(Balancer.name) else [])}
    context = Context(options, kube, events, connection, services, nodes, all_nodes)
    controllers = [controller(context) for controller in _CONTROLLERS if options.runs(controller.name)]
    async with alongside(*(informer.run() for informer in informers)):
        await asyncio.gather(*(informer.synced.wait() for informer in informers))  # its rights may come later
        log.info("running %s", ", ".join(controller.name for controller in controllers) or "no controller")
        await run_all(*(each.run(index * options.controller_start_interval) for index, each in enumerate(controllers)))
