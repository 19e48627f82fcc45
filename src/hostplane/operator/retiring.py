"""The end of a cluster or a spare, once nothing of it is left in a cloud."""

from hostplane.kube.kinds import Object
from hostplane.operator import access
from hostplane.operator.context import Context
from hostplane.runtimes.runtime import id_of


async def retire(context: Context, namespace: Object) -> None:
    """Raises BlockedError until its programs and data are gone."""
    name = namespace["metadata"]["name"]
    await context.tenants.disconnect(id_of(name))
    await access.withdraw(context.applier, id_of(name))
    await context.records.delete(name)
    await context.runtime.remove(namespace)
