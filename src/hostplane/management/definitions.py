"""The CRDs that make a cluster a management cluster."""

from hostplane.api import crds
from hostplane.api.resources import RESOURCES
from hostplane.kube import kinds, waiting
from hostplane.kube.applier import Applier
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import is_true
from hostplane.kube.tasks import alongside, settle


def definitions() -> list[Object]:
    """Resources of one name are versions of one CRD, with one schema so that none is converted. The first is stored."""
    by_name: dict[str, Object] = {}
    for crd in map(crds.definition, RESOURCES):
        first = by_name.setdefault(crd["metadata"]["name"], crd)
        if first is not crd:
            first["spec"]["versions"] += [version | {"storage": False} for version in crd["spec"]["versions"]]
    return list(by_name.values())


async def install(client: Client) -> None:
    """Apply those that differ, and wait until all are served."""
    wanted, applier = definitions(), Applier(client, [], only="definitions")
    async with alongside(applier.run()):
        await applier.apply("definitions", wanted)
    await settle(
        waiting.until(client, kinds.CRD, each["metadata"]["name"], holds=lambda crd: is_true(crd, "Established"))
        for each in wanted
    )
