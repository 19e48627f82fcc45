"""CoreDNS, as the cluster's DNS."""

from hostplane.components import addons, local_settings, rbac
from hostplane.components.addons import NAMESPACE
from hostplane.components.component import Cluster, Component
from hostplane.components.joining import DOMAIN
from hostplane.kube import kinds
from hostplane.kube.kinds import Object

NAME = "coredns"
VERSION = "1.12.1"

_APP = "kube-dns"  # what other tools and users' NetworkPolicies look for
_PORTS = [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP")]

# Only what CoreDNS 1.8 knows too. Edits to it are undone, so users add theirs in the ConfigMap coredns-custom.
_COREFILE = f"""\
.:53 {{
    errors
    health {{
        lameduck 5s
    }}
    ready
    kubernetes {DOMAIN} in-addr.arpa ip6.arpa {{
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }}
    prometheus :9153
    forward . /etc/resolv.conf {{
        max_concurrent 1000
    }}
    cache 30
    loop
    reload
    loadbalance
    import /etc/coredns/*.override
}}
import /etc/coredns/*.server
"""


def image(cluster: Cluster) -> str:
    usual = (
        local_settings.COREDNS_IMAGE if cluster.spec.platform.local else cluster.image(f"coredns/coredns:v{VERSION}")
    )
    return cluster.spec.addons.coredns.image or usual


def _objects(cluster: Cluster) -> list[Object]:
    reading = [
        rbac.allow("list watch", "endpoints namespaces pods services"),
        rbac.allow("list watch", "endpointslices", "discovery.k8s.io"),
    ]
    metadata = {"labels": {"k8s-app": _APP}}
    service = {
        "clusterIP": cluster.spec.networking.dns_address,
        "ipFamilyPolicy": "PreferDualStack",
        "selector": metadata["labels"],
        "ports": [{"name": name, "port": port, "protocol": protocol} for name, port, protocol in _PORTS],
    }
    replicas = {"replicas": 2 if cluster.site.replicated else 1}
    return [
        kinds.SERVICE_ACCOUNT.new(NAME, NAMESPACE),
        *rbac.grant(f"hostplane:{NAME}", reading, rbac.service_account(NAME)),
        kinds.CONFIG_MAP.new(NAME, NAMESPACE, data={"Corefile": _COREFILE}),
        kinds.SERVICE.new(_APP, NAMESPACE, metadata=metadata, spec=service),
        kinds.DEPLOYMENT.new(
            NAME, NAMESPACE, metadata=metadata, spec=addons.pods(cluster, _APP, _pod(cluster)) | replicas
        ),
    ]


def _pod(cluster: Cluster) -> Object:
    # Upstream's program has this capability on its file, and cannot start without it.
    capabilities = {"capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}}
    container = {
        "name": NAME,
        "image": image(cluster),
        "args": ["-conf", "/etc/coredns/Corefile"],
        "env": addons.api_variables(cluster.site.nodes) if cluster.site.nodes else [],
        "ports": [{"name": name, "containerPort": port, "protocol": protocol} for name, port, protocol in _PORTS],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns", "readOnly": True}],
        "resources": {"requests": {"cpu": "50m", "memory": "70Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "timeoutSeconds": 5},
        "livenessProbe": {"httpGet": {"path": "/health", "port": 8080}, "initialDelaySeconds": 60, "timeoutSeconds": 5},
        "securityContext": addons.UNPRIVILEGED | capabilities,
    }
    sources = [{"configMap": {"name": f"{NAME}-custom", "optional": True}}, {"configMap": {"name": NAME}}]
    apart = {"labelSelector": {"matchLabels": {"k8s-app": _APP}}, "topologyKey": "kubernetes.io/hostname"}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}
    return {
        "serviceAccountName": NAME,
        "priorityClassName": "system-cluster-critical",
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": preferred},
        "securityContext": {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "53"}]},
        "containers": [container],
        "volumes": [{"name": "config", "projected": {"sources": sources}}],
    }


COMPONENT = Component(NAME, objects=_objects, wanted=lambda spec: spec.addons.coredns.enabled)
