"""A Kubernetes node on this machine: real containerd and kubelet in namespaces of their own.

The namespaces keep nodes apart from each other and from the host's settings. They are no security
boundary: a privileged pod on such a node is root on the host.
"""

from hostplane.machines.node.handle import Node
from hostplane.machines.node.spec import NodeSpec
from hostplane.programs.node_requirements import missing_requirements

__all__ = ["Node", "NodeSpec", "missing_requirements"]
