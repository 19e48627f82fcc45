"""Labels and paths that the pod runtime's objects share."""

CLUSTER = "hostplane.dev/cluster-id"
COMPONENT = "app.kubernetes.io/name"
FINGERPRINT = "hostplane.dev/fingerprint"
OPERATOR_LABELS = {COMPONENT: "hostplane"}

FILES = "/etc/hostplane/{name}"
DATA = "/var/lib/hostplane"
SOCKETS = "/run/hostplane"
MEMBER_VARIABLE = "POD_NAME"


def pod_labels(cluster_id: str, component: str) -> dict[str, str]:
    return {CLUSTER: cluster_id, COMPONENT: component}
