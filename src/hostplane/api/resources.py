"""Every kind that a management cluster serves for us."""

from hostplane.api import cluster, extensions, pool

RESOURCES = [
    cluster.RESOURCE,
    pool.RESOURCE,
    *extensions.RESOURCES,
]
