"""kube-controller-manager."""

import json

from hostplane.components import kubernetes
from hostplane.components.apiserver import SERVICE_ACCOUNT_KEY
from hostplane.components.component import CLUSTER_CA, Cluster, Component
from hostplane.components.workload import Flags, Workload
from hostplane.kube.kinds import Object
from hostplane.pki.certificates import clean_bundle

NAME = "kube-controller-manager"


def _workloads(cluster: Cluster) -> list[Workload]:
    config, signer = _config(cluster), cluster.keys.authority(CLUSTER_CA)
    extra_ca = clean_bundle(cluster.spec.service_ca, "spec.serviceCA") if cluster.spec.service_ca else ""
    files = {
        "config.json": json.dumps(config, separators=(",", ":")),
        "service-ca.crt": cluster.ca + extra_ca,
        "signer.crt": signer.certificate,
        "signer.key": signer.key,
        "service-accounts.key": cluster.keys.signing(SERVICE_ACCOUNT_KEY)[0],
    }
    flags = {**_flags(cluster, config), **_network_flags(cluster), **config["extendedArguments"]}
    # It answers before its controllers start, which a bad flag can still prevent, and lists them once they have.
    listed = "" if "controllers" in config["extendedArguments"] else "serviceaccount-controller"
    return [kubernetes.controller(cluster, NAME, flags, files, memory="96Mi", says=listed)]


def _config(cluster: Cluster) -> Object:
    """The record of what the user has set. Upstream's program does not read it: its flags are made from it."""
    return {
        "kind": "KubeControllerManagerConfig",
        "apiVersion": "hostplane.dev/v1alpha1",
        "serviceServingCert": {"certFile": f"{cluster.site.files(NAME)}/service-ca.crt"},
        "extendedArguments": dict(sorted(cluster.extra_flags(NAME).items())),
    }


def _flags(cluster: Cluster, config: Object) -> Flags:
    folder = cluster.site.files(NAME)
    return {
        "controllers": "*,bootstrapsigner,tokencleaner",
        "root-ca-file": config["serviceServingCert"]["certFile"],  # published as kube-root-ca.crt
        "cluster-signing-cert-file": f"{folder}/signer.crt",
        "cluster-signing-key-file": f"{folder}/signer.key",
        "service-account-private-key-file": f"{folder}/service-accounts.key",
        "use-service-account-credentials": "true",
        # Each of its forty controllers asks for a token as it starts, which takes seconds at the default rate.
        "kube-api-qps": 500,
        "kube-api-burst": 1000,
        "terminated-pod-gc-threshold": 1000,
        "flex-volume-plugin-dir": f"{folder}/",  # it would create, and run what it finds in, a folder under /usr
        **({"cloud-provider": "external"} if cluster.spec.platform.has_cloud else {}),
    }


def _network_flags(cluster: Cluster) -> Flags:
    """It hands out pod ranges on every platform; a cloud-controller-manager only routes them."""
    networking = cluster.spec.networking
    sizes = networking.node_mask_sizes()
    # It refuses the general flag together with those of a family, and on two stacks.
    general = "node-cidr-mask-size" in cluster.extra_flags(NAME)
    return {
        "allocate-node-cidrs": "true",
        "cluster-cidr": ",".join(networking.pod_cidrs),
        "service-cluster-ip-range": ",".join(networking.service_cidrs),
        **({} if general else {f"node-cidr-mask-size-ipv{family}": size for family, size in sizes.items()}),
    }


COMPONENT = Component(NAME, _workloads, ports={NAME: 10257})
