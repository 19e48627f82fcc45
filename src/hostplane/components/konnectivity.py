"""The Konnectivity tunnel: agents on the workers dial out, and the API server reaches their network through them."""

from dataclasses import replace

from hostplane.api.cluster import Spec
from hostplane.components import addons, apiserver, rbac
from hostplane.components.component import API_SERVER, CLUSTER_CA, Cluster, Component, pem
from hostplane.components.site import Address
from hostplane.components.workload import Flags, Workload
from hostplane.kube.kinds import Object
from hostplane.programs.program import Probe

PORT = "konnectivity"
SERVER, AGENT = "konnectivity-server", "konnectivity-agent"
VERSION = "0.34.0"

_HEALTH_PORT = "konnectivity-health"
_USER = f"system:{SERVER}"  # also the audience of agents' tokens, which are therefore useless elsewhere
_AGENT_FILES = "/etc/konnectivity"
_AGENT_HEALTH = Address("127.0.0.1", 8093)


def _wanted(spec: Spec) -> bool:
    return spec.platform.azure is not None if spec.tunnel.enabled is None else spec.tunnel.enabled


def _workloads(cluster: Cluster) -> list[Workload]:
    site = cluster.site
    if site.egress != "GRPC":
        return []
    replicas = apiserver.COMPONENT.workloads(cluster)[0].replicas
    neighbour = replace(cluster.own_access(_USER), server=Address("127.0.0.1", site.ports[API_SERVER]).url)
    hosts = [site.tunnel.host if site.tunnel else SERVER]
    server = Workload(
        name=SERVER,
        program="",
        image=cluster.image(f"kas-network-proxy/proxy-server:v{VERSION}"),
        flags={**_server_flags(cluster, replicas), **cluster.extra_flags(SERVER)},
        files={
            "serving.pem": pem(cluster.keys.leaf(CLUSTER_CA, SERVER, hosts=hosts, client=False)),  # read only once
            "kubeconfig": neighbour.kubeconfig("cluster"),
        },
        ports=[PORT],
        # Its /readyz waits for an agent, and so would keep a cluster without workers from starting.
        probe=Probe(site.ports[_HEALTH_PORT], ready="/healthz", live="/healthz"),
        beside=API_SERVER,
        replicas=replicas,
        tier="api",
        requests={"cpu": "10m", "memory": "32Mi"},
    )
    return [server]


def _server_flags(cluster: Cluster, replicas: int) -> Flags:
    site, folder = cluster.site, cluster.site.files(SERVER)
    return {
        "mode": "grpc",
        "uds-name": site.egress_socket,
        "server-port": 0,
        "server-count": replicas,  # an agent dials until it holds this many different servers
        "agent-port": site.ports[PORT],
        "health-port": site.ports[_HEALTH_PORT],
        "cluster-cert": f"{folder}/serving.pem",
        "cluster-key": f"{folder}/serving.pem",
        "agent-namespace": addons.NAMESPACE,
        "agent-service-account": AGENT,
        "authentication-audience": _USER,
        "kubeconfig": f"{folder}/kubeconfig",
        "kubeconfig-qps": 100,  # after a restart it reviews every agent's token at once
        "kubeconfig-burst": 200,
        "proxy-strategies": "destHost,default",  # a kubelet through its own node's agent, as nodes may be apart too
        "keepalive-time": "1m",  # or it would send traffic to a dead node's agent for an hour
        "v": 1,
    }


def _objects(cluster: Cluster) -> list[Object]:
    if cluster.site.egress != "GRPC" or not (server := cluster.site.tunnel):
        return []
    # The CAs come from the pod's own annotation, so a pod that replaces another never starts with older ones.
    ca = {"path": "ca.crt", "fieldRef": {"fieldPath": f"metadata.annotations['{addons.CA_ANNOTATION}']"}}
    sources = [{"serviceAccountToken": {"path": "token", "audience": _USER}}, {"downwardAPI": {"items": [ca]}}]
    pod = {"automountServiceAccountToken": False, "volumes": [{"name": "files", "projected": {"sources": sources}}]}
    return [
        rbac.bind(f"hostplane:{SERVER}", "system:auth-delegator", rbac.user(_USER)),
        *addons.on_every_node(cluster, AGENT, _agent(cluster, server), **pod),
    ]


def _agent(cluster: Cluster, server: Address) -> Object:
    flags = {
        "proxy-server-host": server.host,
        "proxy-server-port": server.port,
        "ca-cert": f"{_AGENT_FILES}/ca.crt",
        "service-account-token-path": f"{_AGENT_FILES}/token",
        "agent-identifiers": "host=$(NODE_IP)",
        "health-server-host": _AGENT_HEALTH.host,
        "health-server-port": _AGENT_HEALTH.port,
        "sync-interval": "500ms",
        "sync-interval-cap": "5s",
        "keepalive-time": "1m",  # Azure's load balancers forget a connection after four idle minutes
        "v": 1,
    }
    return {
        "image": cluster.spec.tunnel.agent_image or cluster.image(f"kas-network-proxy/proxy-agent:v{VERSION}"),
        "args": [f"--{name}={value}" for name, value in flags.items()],
        "env": [addons.from_field("NODE_IP", "status.hostIP")],
        "volumeMounts": [{"name": "files", "mountPath": _AGENT_FILES, "readOnly": True}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", **_AGENT_HEALTH._asdict()}, "periodSeconds": 2},
        "livenessProbe": {"httpGet": {"path": "/healthz", **_AGENT_HEALTH._asdict()}, "timeoutSeconds": 10},
        "securityContext": addons.UNPRIVILEGED,
    }


COMPONENT = Component(PORT, _workloads, _objects, ports={PORT: 8132, _HEALTH_PORT: 8134}, wanted=_wanted)
