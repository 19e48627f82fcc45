"""A cluster's own network namespace: the machines' bridge, the routes to their pods, and the way out.

It has no name and no link to the host's network, so it ends with the last process that uses it.
"""

import asyncio
import logging
import os
import socket
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from hostplane.components.local_settings import GATEWAY, NODES, UPLINK
from hostplane.errors import HostplaneError
from hostplane.machines.node import kernel
from hostplane.machines.node.network import ip, route_commands
from hostplane.programs.node_requirements import UPLINK_PROGRAM, find_program

log = logging.getLogger(__name__)

BRIDGE = "nodes"
NAMESERVER = str(UPLINK[3])  # slirp4netns passes queries to this address on to the host's resolver

_TAP = "uplink"
_OWN_NAMESPACE = Path("/proc/thread-self/ns/net")
# Where clouds hand out the host's credentials: link-local addresses, Azure's host agent, and Alibaba's service.
_METADATA = ("169.254.0.0/16", "168.63.129.16", "100.100.100.200")
_SYSCTLS = {
    "ipv4/ip_forward": 1,
    # Machines send all pods' traffic here, and must not learn routes that would outlast a neighbour.
    "ipv4/conf/all/send_redirects": 0,
    f"ipv4/conf/{BRIDGE}/send_redirects": 0,
    "bridge/bridge-nf-call-iptables": 0,
}


class Network:
    def __init__(self, ranges: Iterable[str]) -> None:
        """Packets for `ranges` never leave, even while no machine has their address."""
        self._routes: dict[str, str] = {}
        self._outside = os.open(_OWN_NAMESPACE, os.O_RDONLY)
        kernel.unshare(kernel.NEW_NET)
        self._inside = os.open(_OWN_NAMESPACE, os.O_RDONLY)
        try:
            _set_up(ranges)
        finally:
            kernel.enter(self._outside)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets and processes made in the block belong to the network. It moves the whole thread: never await."""
        kernel.enter(self._inside)
        try:
            yield
        finally:
            kernel.enter(self._outside)

    def listen(self, port: int) -> socket.socket:
        with self.entered():
            return socket.create_server((GATEWAY, port))

    async def connect(self, host: str, port: int) -> socket.socket:
        with self.entered():
            connection = socket.socket()
        try:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, (host, port))
        except BaseException:
            connection.close()
            raise
        return connection

    def route(self, routes: Mapping[str, str]) -> None:
        """Replace the routes to pods (range: machine's address)."""
        if routes != self._routes:
            ip(route_commands(self._routes, routes), namespace=self._inside)
            self._routes = dict(routes)

    async def keep_uplink(self) -> None:
        """Until cancelled. slirp4netns turns packets into ordinary sockets of the host, so the host needs no change."""
        while True:
            if program := find_program(UPLINK_PROGRAM):
                log.warning("%s exited with status %s", program, await self._uplink(program))
            await asyncio.sleep(2)

    async def _uplink(self, program: str) -> int:
        hung_up, held = os.pipe()  # it exits when we do, however that happens
        try:
            process = await asyncio.create_subprocess_exec(
                program,
                *("--configure", f"--cidr={UPLINK}", "--disable-host-loopback", "--enable-sandbox", "--enable-seccomp"),
                *(f"--exit-fd={hung_up}", "--netns-type=path", f"/proc/self/fd/{self._inside}", _TAP),
                pass_fds=[hung_up, self._inside],
            )
            try:
                return await process.wait()
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        finally:
            os.close(hung_up)
            os.close(held)


def _set_up(ranges: Iterable[str]) -> None:
    ip(
        [
            "link set lo up",
            # Without an address of its own, a bridge changes it as machines come and go.
            f"link add {BRIDGE} address 02:68:00:00:00:01 up type bridge",
            f"address add {GATEWAY}/{NODES.prefixlen} dev {BRIDGE}",
            *(f"route add unreachable {each} metric 1" for each in ranges),
            *(f"route add prohibit {each}" for each in _METADATA),
        ]
    )
    for name, value in _SYSCTLS.items():
        Path("/proc/sys/net", name).write_text(str(value))
    masquerade = [str(find_program("iptables")), "-w", "-t", "nat", "-A", "POSTROUTING", "-o", _TAP, "-j", "MASQUERADE"]
    if (result := subprocess.run(masquerade, capture_output=True, text=True)).returncode:
        raise HostplaneError(f"cannot set up the network: {result.stderr.strip()}")
