"""kube-apiserver."""

from hostplane.api.access import Audit
from hostplane.components import apiserver_config, etcd, rbac
from hostplane.components.component import API_SERVER, CLUSTER_CA, ETCD_CA, FRONT_PROXY_CA, Cluster, Component, pem
from hostplane.components.kubernetes import LEAN_HEAP, feature_gates, serving_flags
from hostplane.components.workload import Flags, Workload
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.pki.certificates import public_key
from hostplane.programs.program import Probe

NAME = API_SERVER
SERVICE_ACCOUNT_KEY, ENCRYPTION_KEY = "service-accounts", "secrets"

_KUBELET_CLIENT = "kube-apiserver-kubelet-client"
_FRONT_PROXY_CLIENT = "front-proxy-client"
_SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


def _workloads(cluster: Cluster) -> list[Workload]:
    site, version = cluster.site, cluster.version_of(NAME)
    optional_flags, optional_files = _optional(cluster)
    extra = cluster.extra_flags(NAME)
    plugins = ["NodeRestriction", *extra.get("enable-admission-plugins", [])]
    workload = Workload(
        name=NAME,
        program=NAME,
        version=version,
        image=cluster.image(f"{NAME}:v{version}"),
        flags={**_flags(cluster), **optional_flags, **extra, "enable-admission-plugins": plugins},
        env=LEAN_HEAP,
        files=_files(cluster) | optional_files,
        reloaded=_leaves(cluster),
        ports=[NAME],
        probe=Probe(site.ports[NAME], ready="/readyz", live="/livez?exclude=etcd", ca="ca.crt", server_name=NAME),
        after=[etcd.NAME],
        patient=True,
        replicas=3 if site.replicated else 1,
        tier="api",
        requests={"cpu": "100m", "memory": "256Mi"},
    )
    return [workload]


def _flags(cluster: Cluster) -> Flags:
    site, folder = cluster.site, cluster.site.files(NAME)
    # On an etcd without progress requests, this gate fails every watch that names no resourceVersion.
    gates = {} if etcd.reports_progress(site) else {"WatchList": False}
    return {
        **serving_flags(cluster, NAME),
        **feature_gates(cluster.feature_gates(NAME) | gates),
        "etcd-servers": ",".join(etcd.client_url(site, member) for member in etcd.members(site)),
        "etcd-cafile": f"{folder}/etcd-ca.crt",
        "etcd-certfile": f"{folder}/etcd-client.pem",
        "etcd-keyfile": f"{folder}/etcd-client.pem",
        "encryption-provider-config": f"{folder}/encryption.json",
        "authentication-config": f"{folder}/authentication.json",
        "enable-bootstrap-token-auth": "true",
        "authorization-mode": "Node,RBAC",
        "allow-privileged": "true",
        "service-account-issuer": f"https://{_SERVICE_NAMES[-1]}",
        "service-account-jwks-uri": f"https://{_SERVICE_NAMES[-1]}/openid/v1/jwks",
        "service-account-key-file": f"{folder}/service-accounts.pub",
        "service-account-signing-key-file": f"{folder}/service-accounts.key",
        "service-cluster-ip-range": ",".join(cluster.spec.networking.service_cidrs),
        # We publish the `kubernetes` Service's address ourselves, so that a new one needs no restart.
        "endpoint-reconciler-type": "none",
        "advertise-address": "127.0.0.1",
        "kubelet-client-certificate": f"{folder}/kubelet-client.pem",
        "kubelet-client-key": f"{folder}/kubelet-client.pem",
        "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
        "enable-aggregator-routing": "true",  # no kube-proxy serves the cluster's Services where this runs
        "proxy-client-cert-file": f"{folder}/front-proxy-client.pem",
        "proxy-client-key-file": f"{folder}/front-proxy-client.pem",
        "requestheader-client-ca-file": f"{folder}/front-proxy-ca.crt",
        "requestheader-allowed-names": _FRONT_PROXY_CLIENT,
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "permit-port-sharing": "true",  # with its door, while it falls asleep or wakes
        "shutdown-watch-termination-grace-period": "500ms",  # otherwise open watches hold up a stop for a minute
        "shutdown-delay-duration": "3s" if site.replicated else "0s",  # until the Service sends it no more traffic
    }


def _optional(cluster: Cluster) -> tuple[Flags, dict[str, str]]:
    site, folder = cluster.site, cluster.site.files(NAME)
    flags: dict[str, str] = {}
    files: dict[str, str] = {}
    if audit := cluster.spec.audit or (Audit() if cluster.spec.sleep_after else None):
        flags |= {"audit-policy-file": f"{folder}/audit.json", "audit-log-path": "-"}
        files["audit.json"] = apiserver_config.audit_policy(audit)
    if cluster.spec.platform.has_machines:  # other kubelets sign their own serving certificates
        flags["kubelet-certificate-authority"] = f"{folder}/ca.crt"
    if site.egress:
        flags["egress-selector-config-file"] = f"{folder}/egress.json"
        files["egress.json"] = apiserver_config.egress(site.egress, site.egress_socket)
    return flags, files


def _files(cluster: Cluster) -> dict[str, str]:
    keys = cluster.keys
    return {
        "ca.crt": cluster.ca,
        "etcd-ca.crt": keys.trusted(ETCD_CA),
        "front-proxy-ca.crt": keys.trusted(FRONT_PROXY_CA),
        "service-accounts.key": keys.signing(SERVICE_ACCOUNT_KEY)[0],
        "service-accounts.pub": "".join(map(public_key, keys.signing(SERVICE_ACCOUNT_KEY))),
        "authentication.json": apiserver_config.authentication(cluster.spec.oidc),
        "encryption.json": apiserver_config.encryption(keys.symmetric(ENCRYPTION_KEY)),
    }


def _leaves(cluster: Cluster) -> dict[str, str]:
    site, keys = cluster.site, cluster.keys
    outside = [address.host for address in (site.users, site.nodes) if address]
    bridge = keys.bridges.get(CLUSTER_CA, "")  # for pods and kubelets that started before a rotation
    hosts = [NAME, site.host(NAME), *outside, *site.aliases, *_SERVICE_NAMES, cluster.spec.networking.api_address]
    return {
        "serving.pem": pem(keys.leaf(CLUSTER_CA, NAME, hosts=hosts, client=False)) + bridge,
        "etcd-client.pem": pem(keys.leaf(ETCD_CA, NAME)),
        "kubelet-client.pem": pem(keys.leaf(CLUSTER_CA, _KUBELET_CLIENT)) + bridge,
        "front-proxy-client.pem": pem(keys.leaf(FRONT_PROXY_CA, _FRONT_PROXY_CLIENT)),
    }


def _objects(cluster: Cluster) -> list[Object]:
    objects = [rbac.bind("hostplane:kubelet-api", "system:kubelet-api-admin", rbac.user(_KUBELET_CLIENT))]
    if address := cluster.site.pods:
        endpoints = kinds.ENDPOINT_SLICE.new(
            "kubernetes",
            "default",
            metadata={"labels": {"kubernetes.io/service-name": "kubernetes"}},
            addressType="IPv6" if ":" in address.host else "IPv4",
            endpoints=[{"addresses": [address.host], "conditions": {"ready": True}}],
            ports=[{"name": "https", "port": address.port, "protocol": "TCP"}],
        )
        objects.append(endpoints)
    return objects


COMPONENT = Component(NAME, _workloads, _objects, ports={NAME: 6443})
