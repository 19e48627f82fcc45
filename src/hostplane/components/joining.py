"""What a node reads, and may do, to join with a bootstrap token. The names are those that kubeadm looks for."""

import json

from hostplane.components import rbac
from hostplane.components.component import API_SERVER, CLUSTER_CA, Cluster, Component
from hostplane.kube import kinds
from hostplane.kube.config import Config
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key

CLUSTER_INFO = Key("kube-public", "cluster-info")
BOOTSTRAPPERS = "system:bootstrappers:kubeadm:default-node-token"
"""kubeadm's own group, so that `kubeadm token create` works too."""
DOMAIN = "cluster.local"

_CERTIFICATES = "certificates.k8s.io"


def kubelet_config(dns_address: str, *, verified: bool) -> Object:
    """All that does not depend on the host. A kubelet that the API server verifies asks for a serving certificate."""
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": True},
            "x509": {"clientCAFile": "/etc/kubernetes/pki/ca.crt"},
        },
        "authorization": {"mode": "Webhook"},
        "clusterDNS": [dns_address],
        "clusterDomain": DOMAIN,
        "rotateCertificates": True,
        "serverTLSBootstrap": verified,
    }


def _objects(cluster: Cluster) -> list[Object]:
    return [*_cluster_info(cluster), *_configs(cluster), *_certificate_rights()]


def _cluster_info(cluster: Cluster) -> list[Object]:
    """kube-controller-manager adds a signature for each token."""
    if not cluster.site.nodes:
        return []
    namespace, name = CLUSTER_INFO
    # The signer alone: a node that joined during a rotation would otherwise trust the old CA for ever.
    section = Config(cluster.site.nodes.url, ca=cluster.keys.authority(CLUSTER_CA).certificate).cluster_section()
    kubeconfig = {"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": section}]}
    reading = rbac.allow("get", "configmaps", names=name)
    return [
        kinds.CONFIG_MAP.new(name, namespace, data={"kubeconfig": json.dumps(kubeconfig)}),
        *rbac.grant(name, [reading], rbac.user("system:anonymous"), namespace=namespace),
    ]


def _configs(cluster: Cluster) -> list[Object]:
    networking = cluster.spec.networking
    kubeadm = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": f"v{cluster.version_of(API_SERVER)}",
        "imageRepository": cluster.image("").rstrip("/"),
        "networking": {
            "dnsDomain": DOMAIN,
            "podSubnet": ",".join(networking.pod_cidrs),
            "serviceSubnet": ",".join(networking.service_cidrs),
        },
    }
    kubelet = kubelet_config(networking.dns_address, verified=cluster.spec.platform.has_machines)
    kubelet["cgroupDriver"] = "systemd"
    reading = rbac.allow("get", "configmaps", names="kubeadm-config kubelet-config")
    readers = rbac.group(BOOTSTRAPPERS), rbac.group("system:nodes")  # the latter for `kubeadm upgrade node`
    return [
        kinds.CONFIG_MAP.new("kubeadm-config", "kube-system", data={"ClusterConfiguration": json.dumps(kubeadm)}),
        kinds.CONFIG_MAP.new("kubelet-config", "kube-system", data={"kubelet": json.dumps(kubelet)}),
        *rbac.grant("hostplane:node-config", [reading], *readers, namespace="kube-system"),
    ]


def _certificate_rights() -> list[Object]:
    """A token gets a node its first certificate, and a node may renew only its own."""
    joining = [
        rbac.allow("get", "nodes"),  # kubeadm checks that the name is free
        rbac.allow("create get list watch", "certificatesigningrequests", _CERTIFICATES),
        rbac.allow("create", "certificatesigningrequests/nodeclient", _CERTIFICATES),
    ]
    renewing = f"system:{_CERTIFICATES}:certificatesigningrequests:selfnodeclient"
    return [
        *rbac.grant("hostplane:node-join", joining, rbac.group(BOOTSTRAPPERS)),
        rbac.bind("hostplane:node-renewal", renewing, rbac.group("system:nodes")),
    ]


COMPONENT = Component("joining", objects=_objects)
