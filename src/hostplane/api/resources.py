"""Every kind that a management cluster serves for us."""

from hostplane.api import cluster, extensions

RESOURCES = [
    cluster.RESOURCE,
    *extensions.RESOURCES,
]
