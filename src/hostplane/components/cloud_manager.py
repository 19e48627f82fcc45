"""What every cloud-controller-manager has in common, whoever wrote it."""

from hostplane.components import kubernetes, rbac
from hostplane.components.component import API_SERVER, Cluster
from hostplane.components.workload import Workload
from hostplane.kube.kinds import Object
from hostplane.programs.program import Probe

NAME = "cloud-controller-manager"
PORTS = {NAME: 10258}
CONFIG = "cloud.conf"

_ROLE = f"hostplane:{NAME}"


def workload(cluster: Cluster, provider: str, image: str) -> Workload:
    """With no cloud config yet. Pod ranges are kube-controller-manager's to hand out."""
    return Workload(
        name=NAME,
        program="",
        image=image,
        flags={
            **kubernetes.serving_flags(cluster, NAME),
            **kubernetes.client_flags(cluster, NAME),
            "cloud-provider": provider,
            "cluster-name": cluster.record.infra_id,
            "cluster-cidr": ",".join(cluster.spec.networking.pod_cidrs),
            "allocate-node-cidrs": "false",
            "configure-cloud-routes": "false",
        },
        files={"kubeconfig": cluster.kubeconfig(NAME), "ca.crt": cluster.ca},
        reloaded={"serving.pem": cluster.serving(NAME)},
        probe=Probe(cluster.site.ports[NAME], ready="/healthz", live="/healthz", ca="ca.crt"),
        after=[API_SERVER],
        replicas=2 if cluster.site.replicated else 1,
        requests={"cpu": "75m", "memory": "60Mi"},
    )


def rights(everywhere: list[Object], in_kube_system: list[Object]) -> list[Object]:
    """These, and what it takes to hold a Lease and to check who asks for metrics."""
    reviews = [
        rbac.allow("create", "tokenreviews", "authentication.k8s.io"),
        rbac.allow("create", "subjectaccessreviews", "authorization.k8s.io"),
    ]
    new_leases = rbac.allow("create", "leases", "coordination.k8s.io")  # RBAC cannot limit a creation by name
    return [
        *rbac.grant(_ROLE, [*everywhere, *reviews], rbac.user(NAME)),
        *rbac.grant(_ROLE, [new_leases, *in_kube_system], rbac.user(NAME), namespace="kube-system"),
    ]
