"""What a machine needs to run nodes."""

import os
import shutil
import sys
from pathlib import Path

from hostplane.errors import HostplaneError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_DEBIAN_PACKAGES = {
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "ip": "iproute2",
    "iptables": "iptables",
    "mount": "mount",
    "nsenter": "util-linux",
}
RUNTIME_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr", "runc")
FETCHED = ("kubelet", "kube-proxy", "coredns")
"""What local workers take from the catalog."""
UPLINK_PROGRAM = "slirp4netns"
"""Without it, local workers run all the same, but reach nothing outside their cluster."""
_CNI_FOLDERS = ("/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin")
_CNI_PLUGINS = ("bridge", "host-local", "loopback", "portmap")


def find_program(name: str) -> str | None:
    """The container runtime and the uplink may be anywhere on PATH. The rest come from the system's own folders."""
    preferred = shutil.which(name) if name in (*RUNTIME_PROGRAMS, UPLINK_PROGRAM) else None
    return preferred or shutil.which(name, path=SYSTEM_PATH)


def find_cni_plugins() -> str | None:
    return next((folder for folder in _CNI_FOLDERS if all(Path(folder, p).exists() for p in _CNI_PLUGINS)), None)


def missing_requirements() -> list[str]:
    """Each thing that this machine lacks, in words for the user."""
    if not sys.platform.startswith("linux"):
        return ["Linux"]
    missing = [] if os.geteuid() == 0 else ["root"]
    missing += [f"{name} (package {package})" for name, package in _DEBIAN_PACKAGES.items() if not find_program(name)]
    if not find_cni_plugins():
        missing.append("CNI plugins (package containernetworking-plugins)")
    if not Path("/proc/sys/net/bridge").exists():
        missing.append("the br_netfilter kernel module (modprobe br_netfilter)")
    return missing


def require() -> None:
    if missing := missing_requirements():
        raise HostplaneError(f"local workers need {', '.join(missing)}")
