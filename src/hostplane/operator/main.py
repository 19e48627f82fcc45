"""The operator of a management cluster that runs control planes as pods."""

from hostplane.api.cluster import require_installed
from hostplane.kube.client import Client
from hostplane.kube.config import Config
from hostplane.kube.election import Election
from hostplane.kube.objects import Key
from hostplane.kube.serving import health_app, serving
from hostplane.operator.operator import Operator
from hostplane.runtimes.pods.runtime import PodRuntime
from hostplane.runtimes.pods.settings import Settings

LEASE_NAME = "hostplane-operator"


async def main(config: Config, settings: Settings, lease: Key, listen: tuple[str, int], *, in_cluster: bool) -> None:
    """Until cancelled, or until the Lease is lost. A standby is healthy."""
    # Each connection costs memory, and the Lease must not queue behind a fleet's writes.
    async with Client(config, at_once=16) as client, Client(config) as electing:
        await require_installed(client)
        leading: list[Operator] = []
        app = health_app(lambda: [problem for operator in leading for problem in operator.problems()])
        async with serving(app, *listen), Election(electing, lease).leading():
            runtime = PodRuntime(client, settings, in_cluster=in_cluster)
            leading.append(Operator(client, runtime, runtime.applier))
            await leading[0].run()
