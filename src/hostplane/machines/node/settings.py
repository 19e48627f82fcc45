"""The configuration files that containerd and kubelet need on a node that shares its host's kernel and disk."""

import json
import shlex
import uuid
from collections.abc import Sequence

from hostplane.machines.node.spec import NodeSpec, Record
from hostplane.programs.node_requirements import SYSTEM_PATH

PROGRAMS = "/run/node/bin"
ENVIRONMENT = {"PATH": f"{PROGRAMS}:{SYSTEM_PATH}", "HOME": "/run/node"}
CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
IMPORT_IMAGE = ("ctr", "--namespace=k8s.io", "images", "import", "-")

# Where kubeadm leaves them.
KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"

# Kubelet sets these unless they already have its values, and they are the same for the whole machine.
HOST_WIDE_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}

# Laid over the cluster's kubelet configuration, which is written for whole machines.
_KUBELET_OVERRIDES = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
    "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
    "resolvConf": "/etc/resolv.conf",
    "volumePluginDir": "/var/lib/kubelet/volumeplugins",
    "failSwapOn": False,
    "failCgroupV1": False,
    # The disk is the host's: evicting pods or collecting images would not make a full one empty.
    "evictionHard": {"memory.available": "100Mi", "nodefs.available": "0%", "imagefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
}


def node_files(record: Record, identity: str) -> dict[str, str]:
    spec = record.spec
    if spec.pod_cidr:
        cni = {"/etc/cni/net.d/10-bridge.conflist": _cni(spec.pod_cidr, spec.masquerade)}
    else:
        cni = {"/etc/cni/bridge.template": _cni("{{.PodCIDR}}", spec.masquerade)}
    return cni | {
        "/etc/hostname": f"{spec.name}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n::1 localhost\n{spec.ip} {spec.name}\n",
        "/etc/machine-id": f"{uuid.uuid5(uuid.NAMESPACE_OID, identity).hex}\n",
        "/etc/resolv.conf": "".join(f"nameserver {address}\n" for address in spec.nameservers or [spec.gateway]),
        "/etc/containerd/config.toml": _containerd(record),
        "/run/node/kubelet.conf.d/node.conf": json.dumps(_KUBELET_OVERRIDES),
    }


def flags_file(flags: Sequence[str]) -> str:
    return f"KUBELET_KUBEADM_ARGS={shlex.quote(shlex.join(flags))}\n"


def kubelet_command(spec: NodeSpec, flags_text: str) -> list[str]:
    """What kubeadm's systemd unit would run."""
    flags = [flag for assignment in shlex.split(flags_text) for flag in shlex.split(assignment.partition("=")[2])]
    return [
        "kubelet",
        f"--config={KUBELET_CONFIG}",
        "--config-dir=/run/node/kubelet.conf.d",
        "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf",
        "--kubeconfig=/etc/kubernetes/kubelet.conf",
        *flags,
        *spec.kubelet_flags,
    ]


def _containerd(record: Record) -> str:
    template = "" if record.spec.pod_cidr else "/etc/cni/bridge.template"
    return f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # it would write to the host's /opt
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {json.dumps(record.spec.pause_image)}
restrict_oom_score_adj = true  # lowering a score needs CAP_SYS_RESOURCE, which root in a container lacks
disable_apparmor = true  # loading a profile would change the host
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {json.dumps(record.cni_plugins)}
conf_template = "{template}"
"""


def _cni(subnet: str, masquerade: bool) -> str:
    # Leases live in /run, so they end with the pods when the node stops.
    ipam = {"type": "host-local", "subnet": subnet, "dataDir": "/run/node/leases"}
    bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "ipMasq": masquerade, "hairpinMode": True}
    host_ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    return json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge | {"ipam": ipam}, host_ports]})
