"""What upstream's kube-* programs have in common."""

from collections.abc import Mapping

from hostplane.components.component import API_SERVER, Cluster
from hostplane.components.workload import Flags, Workload
from hostplane.programs.program import Probe

# An idle API server or etcd is largely garbage that waits to be collected; docs/performance.md has the cost.
LEAN_HEAP = {"GOGC": "50"}


def feature_gates(gates: Mapping[str, bool]) -> Flags:
    listed = ",".join(f"{name}={str(enabled).lower()}" for name, enabled in sorted(gates.items()))
    return {"feature-gates": listed} if listed else {}


def serving_flags(cluster: Cluster, name: str) -> Flags:
    """For a workload with the files `serving.pem` and `ca.crt`."""
    folder = cluster.site.files(name)
    return {
        "bind-address": cluster.site.bind,
        "secure-port": cluster.site.ports[name],
        "tls-cert-file": f"{folder}/serving.pem",
        "tls-private-key-file": f"{folder}/serving.pem",
        "client-ca-file": f"{folder}/ca.crt",
        "profiling": "false",
    }


def client_flags(cluster: Cluster, name: str) -> Flags:
    """For a controller with the file `kubeconfig`. One replica needs no election, which would delay every start."""
    kubeconfig = f"{cluster.site.files(name)}/kubeconfig"
    return {
        **dict.fromkeys(("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"), kubeconfig),
        "authentication-skip-lookup": "true",  # it is given the CA, so it need not wait to read it
        "leader-elect": str(cluster.site.replicated).lower(),
    }


def controller(
    cluster: Cluster, name: str, flags: Flags, files: Mapping[str, str], memory: str, says: str = ""
) -> Workload:
    """The controller manager or the scheduler, each signed in as the user for which upstream's RBAC provides."""
    version = cluster.version_of(name)
    shared = {**serving_flags(cluster, name), **client_flags(cluster, name)}
    return Workload(
        name=name,
        program=name,
        version=version,
        image=cluster.image(f"{name}:v{version}"),
        flags={**shared, **feature_gates(cluster.feature_gates(name)), **flags},
        files={"kubeconfig": cluster.kubeconfig(f"system:{name}"), "ca.crt": cluster.ca, **files},
        reloaded={"serving.pem": cluster.serving(name)},
        probe=Probe(cluster.site.ports[name], ready="/healthz?verbose", live="/healthz", ca="ca.crt", says=says),
        after=[API_SERVER],
        replicas=2 if cluster.site.replicated else 1,
        requests={"cpu": "25m", "memory": memory},
    )
