"""Objects that the management cluster starts with, and a pod for tests."""

import json

from hostplane.kube import kinds
from tests.lab import images, layout

SERVE = "echo hello >/tmp/index.html && exec httpd -f -p 8080 -h /tmp"
"""A script for `pod`."""

_RBAC = "rbac.authorization.k8s.io"
_BOOTSTRAPPERS = {"apiGroup": _RBAC, "kind": "Group", "name": "system:bootstrappers"}


def pod(name, namespace, script="sleep infinity", *, container=None, **spec):
    """A busybox pod labelled `app: NAME`. It passes the `restricted` Pod Security level, and ends at once."""
    restricted = {
        "runAsNonRoot": True,
        "runAsUser": 65532,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    main = {"name": "main", "image": images.BUSYBOX, "command": ["sh", "-c", script], "securityContext": restricted}
    defaults = {"containers": [main | (container or {})], "restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    return kinds.POD.new(name, namespace, metadata={"labels": {"app": name}}, spec=defaults | spec)


def joining(access, token):
    """What a kubelet needs to get its certificate with `token`, and what `kubeadm join` reads."""
    token_id, secret = token.split(".")
    usages = {f"usage-bootstrap-{usage}": "true" for usage in ("authentication", "signing")}
    public = {"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": access.cluster_section()}]}
    cluster = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": f"v{layout.VERSION}",
        "networking": {"serviceSubnet": layout.SERVICE_CIDR},
    }
    kubelet = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    anonymous = {"apiGroup": _RBAC, "kind": "User", "name": "system:anonymous"}
    get = {"apiGroups": [""], "verbs": ["get"]}
    return [
        kinds.SECRET.new(
            f"bootstrap-token-{token_id}",
            "kube-system",
            type="bootstrap.kubernetes.io/token",
            stringData={"token-id": token_id, "token-secret": secret} | usages,
        ),
        kinds.CONFIG_MAP.new("cluster-info", "kube-public", data={"kubeconfig": json.dumps(public)}),
        kinds.CONFIG_MAP.new("kubeadm-config", "kube-system", data={"ClusterConfiguration": json.dumps(cluster)}),
        kinds.CONFIG_MAP.new("kubelet-config", "kube-system", data={"kubelet": json.dumps(kubelet)}),
        _binding("system:node-bootstrapper", _BOOTSTRAPPERS),
        _binding("system:certificates.k8s.io:certificatesigningrequests:nodeclient", _BOOTSTRAPPERS),
        *_grant("cluster-info", anonymous, get | {"resources": ["configmaps"], "resourceNames": ["cluster-info"]}),
        *_grant(
            "join",
            _BOOTSTRAPPERS,
            get | {"resources": ["nodes"]},
            get | {"resources": ["configmaps"], "resourceNames": ["kubeadm-config", "kubelet-config"]},
        ),
    ]


def coredns():
    labels = {"k8s-app": "kube-dns"}
    corefile = ".:53 {\n  errors\n  ready\n  kubernetes cluster.local in-addr.arpa {\n    ttl 1\n  }\n}\n"
    container = {
        "name": "coredns",
        "image": images.COREDNS,
        "args": ["-conf", "/etc/coredns/Corefile"],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "timeoutSeconds": 10},
    }
    spec = {
        "serviceAccountName": "coredns",
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": "coredns"}}],
    }
    template = {"metadata": {"labels": labels}, "spec": spec}
    ports = [{"name": protocol.lower(), "protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")]
    reads = {
        "apiGroups": ["", "discovery.k8s.io"],
        "resources": ["services", "namespaces", "endpoints", "endpointslices"],
        "verbs": ["list", "watch"],
    }
    return [
        kinds.SERVICE_ACCOUNT.new("coredns", "kube-system"),
        *_grant("coredns", {"kind": "ServiceAccount", "name": "coredns", "namespace": "kube-system"}, reads),
        kinds.CONFIG_MAP.new("coredns", "kube-system", data={"Corefile": corefile}),
        kinds.SERVICE.new(
            "kube-dns", "kube-system", spec={"clusterIP": layout.DNS_IP, "selector": labels, "ports": ports}
        ),
        kinds.DEPLOYMENT.new(
            "coredns", "kube-system", spec={"selector": {"matchLabels": labels}, "template": template}
        ),
    ]


def _grant(name, subject, *rules):
    return [kinds.CLUSTER_ROLE.new(f"lab:{name}", rules=list(rules)), _binding(f"lab:{name}", subject)]


def _binding(role, subject):
    reference = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role}
    return kinds.CLUSTER_ROLE_BINDING.new(f"lab:{role.removeprefix('lab:')}", roleRef=reference, subjects=[subject])
