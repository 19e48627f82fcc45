"""The lab's fixed addresses, versions and places."""

import os
from pathlib import Path

from hostplane.errors import HostplaneError

BRIDGE = "lab0"
HOST_IP = "172.30.0.1"
"""The test process, as nodes and pods reach it."""
MANAGEMENT_NODE_IP = "172.30.0.2"
SPARE_HOSTS = range(10, 200)
"""The last byte of spare nodes' addresses. Tests may use 172.30.0.200 and up as they like."""

# Apart from the ranges that hosted clusters have by default.
POD_CIDR = "10.200.0.0/22"
SERVICE_CIDR = "10.201.0.0/16"
API_SERVICE_IP = "10.201.0.1"
DNS_IP = "10.201.0.10"

KUBERNETES = {"1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3"}
VERSION = KUBERNETES["1.34"]
ETCD_VERSION = "3.5.16"

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
ETCD = TOOLS / "etcd-3.5"
FOLDER_VARIABLE = "HOSTPLANE_LAB"


def full_version(version):
    return KUBERNETES.get(version, version)


def in_sandbox():
    return FOLDER_VARIABLE in os.environ


def folder():
    """This sandbox's own folder, which is deleted with it. Nodes see it at the same path."""
    if not in_sandbox():
        raise HostplaneError("the lab runs only in its sandbox: python -m tests.lab.sandbox COMMAND...")
    return Path(os.environ[FOLDER_VARIABLE])
