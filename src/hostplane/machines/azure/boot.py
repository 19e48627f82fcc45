"""The files that make a Linux VM a worker. Users' text only ever goes in as data, or quoted as one word."""

import json
import shlex
from collections.abc import Sequence

from hostplane.machines import kubelet
from hostplane.machines.kubelet import Join

KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
KUBELET_SCRIPT = "/etc/kubernetes/kubelet.sh"
CNI_TEMPLATE = "/etc/containerd/bridge.template"
CONTAINERD_CONFIG = "/etc/containerd/kubernetes.toml"
INSTALL_SCRIPT = "/etc/kubernetes/install.sh"

_CNI_VERSION = "v1.7.1"

# systemd starts it again until the downloads succeed.
KUBELET_UNIT = f"""\
[Unit]
Description=kubelet
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStartPre=/bin/sh {INSTALL_SCRIPT}
ExecStart=/bin/sh {KUBELET_SCRIPT}
TimeoutStartSec=900
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
"""

_CONTAINERD_DROP_IN = f"""\
[Service]
ExecStart=
ExecStart=/usr/bin/containerd --config {CONTAINERD_CONFIG}
"""

_INSTALL = """\
set -eu
if [ ! -x /usr/bin/containerd ] || ! command -v iptables; then
  export DEBIAN_FRONTEND=noninteractive
  apt-get update
  apt-get install --yes containerd iptables
fi
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
fetch() {{
  curl --fail --silent --show-error --location --retry 5 --output "$2" "$1"
  sum=$(curl --fail --silent --show-error --location --retry 5 "$1.sha256")
  echo "${{sum%% *}}  $2" | sha256sum --check
}}
version={version}
if [ "$(/opt/bin/kubelet --version)" != "Kubernetes $version" ]; then
  mkdir -p /opt/bin /opt/cni/bin
  fetch "https://github.com/containernetworking/plugins/releases/download/{cni}/cni-plugins-linux-$arch-{cni}.tgz" \\
    /opt/cni/plugins.tgz
  tar --extract --no-same-owner --file /opt/cni/plugins.tgz --directory /opt/cni/bin
  rm /opt/cni/plugins.tgz
  fetch "https://dl.k8s.io/release/$version/bin/linux/$arch/kubelet" /opt/bin/kubelet.new
  chmod 755 /opt/bin/kubelet.new
  mv /opt/bin/kubelet.new /opt/bin/kubelet
fi
swapoff --all
modprobe --all overlay br_netfilter
sysctl --write net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \\
  net.bridge.bridge-nf-call-iptables=1 net.bridge.bridge-nf-call-ip6tables=1
systemctl start containerd
"""


def files(join: Join, provider_id: str, registry: str, pod_cidrs: Sequence[str]) -> dict[str, str]:
    """By path. With no `pod_cidrs`, the pods' network is left to a CNI of the user's."""
    config = join.configuration(provider_id) | {
        "cgroupDriver": "systemd",
        "resolvConf": "/run/systemd/resolve/resolv.conf",  # /etc/resolv.conf names a stub that pods cannot reach
        "volumePluginDir": "/var/lib/kubelet/volumeplugins",  # /usr may be read-only
    }
    command = [
        "/opt/bin/kubelet",
        f"--config={KUBELET_CONFIG}",
        f"--bootstrap-kubeconfig={kubelet.BOOTSTRAP_KUBECONFIG}",
        "--kubeconfig=/etc/kubernetes/kubelet.conf",
        *join.flags(external_cloud=True),
    ]
    install = _INSTALL.format(version=shlex.quote(f"v{join.kubelet_version}"), cni=_CNI_VERSION)
    return {
        kubelet.CA_FILE: join.ca,
        kubelet.BOOTSTRAP_KUBECONFIG: join.bootstrap_kubeconfig(),
        KUBELET_CONFIG: json.dumps(config, indent=2),
        KUBELET_SCRIPT: f"exec {shlex.join(command)}\n",
        INSTALL_SCRIPT: install + "".join(map(_masquerade, pod_cidrs)),
        CONTAINERD_CONFIG: _containerd(registry, CNI_TEMPLATE if pod_cidrs else ""),
        "/etc/systemd/system/containerd.service.d/kubernetes.conf": _CONTAINERD_DROP_IN,
        **({CNI_TEMPLATE: _bridge(len(pod_cidrs))} if pod_cidrs else {}),
    }


def _masquerade(pod_cidr: str) -> str:
    """Between nodes, pods keep their addresses. Azure lets only the NIC's own leave the network."""
    tables, cidr = "ip6tables" if ":" in pod_cidr else "iptables", shlex.quote(pod_cidr)
    rule = f"POSTROUTING --source {cidr} ! --destination {cidr} --jump MASQUERADE"
    return f"{tables} --wait --table nat --check {rule} || {tables} --wait --table nat --append {rule}\n"


def _containerd(registry: str, cni_template: str) -> str:
    return f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {json.dumps(f"{registry}/pause:3.10")}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
conf_template = "{cni_template}"
"""


def _bridge(families: int) -> str:
    """containerd fills in the ranges that the Node is given."""
    ranges = [[{"subnet": f"{{{{index .PodCIDRRanges {index}}}}}"}] for index in range(families)]
    ipam = {"type": "host-local", "ranges": ranges, "dataDir": "/run/cni/leases"}  # a reboot ends every pod
    bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True, "ipam": ipam}
    host_ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    return json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge, host_ports]})
