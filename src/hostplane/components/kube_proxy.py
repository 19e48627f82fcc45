"""kube-proxy, on every worker."""

from hostplane.components import addons, local_settings, rbac
from hostplane.components.component import Cluster, Component
from hostplane.kube.kinds import Object

NAME = "kube-proxy"

_LOCK = "/run/xtables.lock"


def image(cluster: Cluster) -> str:
    path = f"{NAME}:v{cluster.version_of(NAME)}"
    usual = f"{local_settings.REGISTRY}/{path}" if cluster.spec.platform.local else cluster.image(path)
    return cluster.spec.addons.kube_proxy.image or usual


def _objects(cluster: Cluster) -> list[Object]:
    if not (api := cluster.site.nodes):
        return []
    container = {
        "image": image(cluster),
        "command": [
            "/usr/local/bin/kube-proxy",
            "--hostname-override=$(NODE_NAME)",
            f"--cluster-cidr={','.join(cluster.spec.networking.pod_cidrs)}",
            "--conntrack-max-per-core=0",  # the table's size is the kernel's, which a node may share with its host
            *(["--oom-score-adj=0"] if cluster.spec.platform.local else []),  # no dearer than the host's programs
        ],
        "env": [addons.from_field("NODE_NAME", "spec.nodeName"), *addons.api_variables(api)],
        "resources": {"requests": {"cpu": "25m", "memory": "32Mi"}},
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": "lock", "mountPath": _LOCK}],
    }
    lock = {"name": "lock", "hostPath": {"path": _LOCK, "type": "FileOrCreate"}}
    return [
        rbac.bind(f"hostplane:{NAME}", "system:node-proxier", rbac.service_account(NAME)),
        *addons.on_every_node(cluster, NAME, container, volumes=[lock]),
    ]


COMPONENT = Component(NAME, objects=_objects, wanted=lambda spec: spec.addons.kube_proxy.enabled)
