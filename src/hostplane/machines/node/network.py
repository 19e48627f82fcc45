"""A node's network namespace and its link to the bridge."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from hostplane.errors import HostplaneError, InputError
from hostplane.machines.node import enclosure, kernel
from hostplane.machines.node.spec import Record
from hostplane.programs.node_requirements import SYSTEM_PATH


def ip(commands: Iterable[str], *, namespace: int | None = None, check: bool = True) -> None:
    """Run `ip` commands, in the network namespace with this file descriptor if one is given."""
    enter = [] if namespace is None else ["nsenter", f"--net=/proc/self/fd/{namespace}"]
    result = subprocess.run(
        [*enter, "ip", "-batch", "-"],
        input="".join(f"{command}\n" for command in commands),
        text=True,
        capture_output=True,
        env={"PATH": SYSTEM_PATH},
        pass_fds=[] if namespace is None else [namespace],
    )
    if check and result.returncode:
        raise HostplaneError(f"cannot set up the network: {' '.join(result.stderr.split())}")


def connect(folder: Path, record: Record) -> None:
    """Move PID 1 into a new network namespace that is joined to the bridge."""
    spec, link = record.spec, _link_name(folder)
    # Made from the address, so that neighbours' ARP entries stay right when the address is used again.
    mac = (b"\x02\x68" + IPv4Address(spec.ip).packed).hex(":")
    disconnect(folder)
    outside = os.open("/proc/self/ns/net", os.O_RDONLY)
    kernel.unshare(kernel.NEW_NET)
    ip([f"link add {link} up master {spec.bridge} type veth peer name eth0 address {mac} netns 1"], namespace=outside)
    os.close(outside)
    ip(
        [
            "link set lo up",
            f"address add {spec.address} dev eth0",
            "link set eth0 up",
            f"route add default via {spec.gateway}",
            *route_commands({}, record.routes),
        ]
    )
    # Both settings belong to the new namespace alone.
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text("1")


def disconnect(folder: Path) -> None:
    """Remove the link now, if it is there. The kernel would, some time after the namespace ends."""
    ip([f"link delete {_link_name(folder)}"], check=False)


def route_commands(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    try:
        added = [f"route replace {IPv4Network(cidr)} via {IPv4Address(via)}" for cidr, via in new.items()]
    except ValueError as error:
        raise InputError(f"bad route: {error}") from None
    return added + [f"route flush exact {cidr}" for cidr in old if cidr not in new]


def _link_name(folder: Path) -> str:
    return f"hp{enclosure.identity(folder)}"
