"""What the programs that we keep on a cluster's workers have in common."""

from hostplane.components.component import Cluster
from hostplane.components.site import Address
from hostplane.kube import kinds
from hostplane.kube.kinds import Object

NAMESPACE = "kube-system"
CA_ANNOTATION = "hostplane.dev/ca"
UNPRIVILEGED = {
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "runAsGroup": 65532,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def pods(cluster: Cluster, app: str, spec: Object) -> Object:
    """A controller's selector and template. These programs read their CAs once, so a change of CAs replaces them."""
    labels = {"k8s-app": app}
    return {
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels, "annotations": {CA_ANNOTATION: cluster.ca}},
            "spec": {"nodeSelector": {"kubernetes.io/os": "linux"}, "dnsPolicy": "Default"} | spec,
        },
    }


def on_every_node(cluster: Cluster, name: str, container: Object, **spec: object) -> list[Object]:
    """A DaemonSet and its ServiceAccount. It runs in the node's network, so before the node has one for pods."""
    pod = {
        "serviceAccountName": name,
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": name} | container],
    }
    # With the default of one at a time, a single dead node would hold up every update.
    rolling = {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "25%"}}}
    metadata = {"labels": {"k8s-app": name}}
    return [
        kinds.SERVICE_ACCOUNT.new(name, NAMESPACE),
        kinds.DAEMON_SET.new(name, NAMESPACE, metadata=metadata, spec=pods(cluster, name, pod | spec) | rolling),
    ]


def api_variables(api: Address) -> list[Object]:
    """Past the `kubernetes` Service: a call made before kube-proxy has run hangs for half a minute."""
    return [
        {"name": "KUBERNETES_SERVICE_HOST", "value": api.host},
        {"name": "KUBERNETES_SERVICE_PORT", "value": str(api.port)},
    ]


def from_field(variable: str, path: str) -> Object:
    return {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}}
