"""The keys and command lines of the management cluster's control plane.

Written out by hand, so that a fault in hostplane's own components cannot break the ground that they are tested on.
"""

from hostplane import files
from hostplane.kube.config import Config
from hostplane.pki import certificates
from tests.lab import images, layout

ENDPOINT = f"{layout.HOST_IP}:6443"
_ETCD = "http://127.0.0.1:12379"
_ETCD_PEER = "http://127.0.0.1:12380"


def write_keys(folder):
    """Returns the administrator's access, which is also in `admin.conf`."""
    authority = certificates.new_authority("lab")
    hosts = [layout.HOST_IP, layout.API_SERVICE_IP, "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"]
    admin = certificates.issue(authority, "admin", groups=["system:masters"])
    access = Config(f"https://{ENDPOINT}", ca=authority.certificate, certificate=admin.certificate, key=admin.key)
    tokens_key = certificates.new_key()
    contents = {
        "admin.conf": access.kubeconfig("lab"),
        "tokens.key": tokens_key,
        "tokens.pub": certificates.public_key(tokens_key),
    }
    pairs = {"ca": authority, "admin": admin, "apiserver": certificates.issue(authority, "apiserver", hosts=hosts)}
    for name, pair in pairs.items():
        contents |= {f"{name}.crt": pair.certificate, f"{name}.key": pair.key}
    for name, text in contents.items():
        files.write_private(folder / name, text.encode(), durable=False)
    return access


def etcd(folder):
    return [
        layout.ETCD / "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={_ETCD}",
        f"--advertise-client-urls={_ETCD}",
        f"--listen-peer-urls={_ETCD_PEER}",
        f"--initial-advertise-peer-urls={_ETCD_PEER}",
        f"--initial-cluster=default={_ETCD_PEER}",
        "--heartbeat-interval=10",
        "--election-timeout=100",
    ]


def api_server(folder):
    return [
        images.program("kube-apiserver"),
        f"--etcd-servers={_ETCD}",
        f"--bind-address={layout.HOST_IP}",
        f"--advertise-address={layout.HOST_IP}",
        f"--service-cluster-ip-range={layout.SERVICE_CIDR}",
        f"--tls-cert-file={folder}/apiserver.crt",
        f"--tls-private-key-file={folder}/apiserver.key",
        f"--client-ca-file={folder}/ca.crt",
        f"--kubelet-client-certificate={folder}/admin.crt",
        f"--kubelet-client-key={folder}/admin.key",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        f"--service-account-key-file={folder}/tokens.pub",
        f"--service-account-signing-key-file={folder}/tokens.key",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--enable-bootstrap-token-auth",
        "--allow-privileged",
    ]


def controller_manager(folder):
    return [
        images.program("kube-controller-manager"),
        *_controller_flags(folder),
        "--controllers=*,bootstrapsigner,tokencleaner",
        f"--root-ca-file={folder}/ca.crt",
        f"--cluster-signing-cert-file={folder}/ca.crt",
        f"--cluster-signing-key-file={folder}/ca.key",
        f"--service-account-private-key-file={folder}/tokens.key",
        f"--flex-volume-plugin-dir={folder}/flex",  # it would make a folder under /usr/libexec
    ]


def scheduler(folder):
    return [images.program("kube-scheduler"), *_controller_flags(folder)]


def _controller_flags(folder):
    return [
        f"--kubeconfig={folder}/admin.conf",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=500",
        "--kube-api-burst=500",
    ]
