"""Making a cluster run as its record says."""

from dataclasses import replace

from hostplane.components import etcd, plan
from hostplane.components.component import API_SERVER
from hostplane.operator.context import Pass, Running


async def run(current: Pass) -> Running:
    context, cluster = current.context, current.cluster
    site = await context.runtime.site(cluster)
    planned = plan.make(cluster.record, site)
    await context.records.save(cluster, site)  # before any program holds a key that it has added
    wakes = current.scope != "all" and cluster.record.sleep == "asleep" and cluster.record.spec.wake_on_request
    workloads = [
        replace(each, stopped=current.scope not in ("all", each.name), wakes=wakes and each.name == API_SERVER)
        for each in planned.workloads
    ]
    health = await context.runtime.sync(cluster, site, workloads)
    if current.scope != "all" or not health[API_SERVER].serving:
        await context.tenants.disconnect(cluster.id)
        return Running(site, planned, health, None)
    cluster.record.etcd_formed |= health[etcd.NAME].serving
    config = context.runtime.reach(cluster, site, planned.operator, API_SERVER)
    return Running(site, planned, health, await context.tenants.keep(cluster.id, config, planned.objects))
