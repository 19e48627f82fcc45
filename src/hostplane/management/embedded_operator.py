"""The operator of an embedded management cluster. Its supervisor runs only one, so nothing is elected."""

import sys

from hostplane.components.component import API_SERVER
from hostplane.kube import config
from hostplane.kube.client import Client
from hostplane.kube.serving import health_app, run_until_signalled, serving
from hostplane.kube.tasks import run_all
from hostplane.machines.local import leftovers
from hostplane.management import definitions, embedded
from hostplane.management.home import MANAGEMENT, Home
from hostplane.operator.operator import Operator
from hostplane.runtimes.processes import health, ports
from hostplane.runtimes.processes.runtime import ProcessRuntime


async def main(port: int) -> None:
    home = Home()
    # It starts beside the API server rather than after it, so that its imports cost no time.
    await health.until_ready(home.supervision, MANAGEMENT, API_SERVER)
    async with Client(config.load(home.kubeconfig)) as client:
        await definitions.install(client)
        operator = Operator(client, ProcessRuntime(client, home.supervision, leftovers.release))
        async with serving(health_app(operator.problems), ports.LOOPBACK, port):
            await run_all(operator.run(), embedded.renew_certificates(home))


if __name__ == "__main__":
    run_until_signalled(main(int(sys.argv[1])))
