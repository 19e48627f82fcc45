"""Real, throwaway Kubernetes clusters for tests. They need no management cluster, no Docker and no root.

with hostplane.testing.cluster(version="1.34") as c:
    print(c.kubectl("get", "namespaces"))
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hostplane.testing.handle import cluster
    from hostplane.testing.running import Cluster

__all__ = ["Cluster", "cluster"]

_MODULES = {"cluster": "handle", "Cluster": "running"}


def __getattr__(name: str) -> Any:
    # pytest imports this package for its plugin in every run, most of which make no cluster.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
