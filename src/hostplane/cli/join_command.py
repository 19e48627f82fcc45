import asyncio
import ipaddress
import secrets
import shlex
import string
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import click
from yarl import URL

from hostplane import documents
from hostplane.cli import options
from hostplane.cli.target import Target, connect_inside
from hostplane.components.joining import BOOTSTRAPPERS, CLUSTER_INFO
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig, timestamp
from hostplane.pki import certificates

_LONGEST_TTL = 7 * 24 * 3600
_SIGNING_SECONDS = 60


@click.command()
@options.cluster_name()
@click.option("--ttl", type=options.Duration(), default="1h", show_default=True, help="How long the token lasts.")
@options.targeted
async def command(target: Target, name: str, ttl: float) -> None:
    """Run it as root on a machine with kubeadm, kubelet and a container runtime. It serves any number of nodes."""
    if ttl > _LONGEST_TTL:
        raise InputError(f"--ttl may be at most {_LONGEST_TTL // 3600}h, as the token's holder can act as any node")
    async with target.connect() as client, connect_inside(client, await target.cluster(client, name)) as inside:
        server, ca = await _published(inside, name)
        if _is_loopback(server.host or ""):
            raise HostplaneError(
                f"{name} listens on {server.host}, which no other machine can reach. For workers on this machine, "
                "use `hostplane create --workers N`; for others, host the cluster as pods: see `hostplane install`"
            )
        expiry = timestamp(datetime.now(UTC) + timedelta(seconds=ttl))
        token = await _issue_token(inside, expiry)
    pins = [word for pin in certificates.public_key_pins(ca) for word in ("--discovery-token-ca-cert-hash", pin)]
    target.progress.note(f"The token lasts until {expiry}.")
    click.echo(shlex.join(["kubeadm", "join", f"{server.host_subcomponent}:{server.port}", "--token", token, *pins]))


async def _published(inside: Client, name: str) -> tuple[URL, str]:
    """The address and the CAs that a joining node will find."""
    info = await inside.find(kinds.CONFIG_MAP, CLUSTER_INFO.name, CLUSTER_INFO.namespace)
    try:
        kubeconfig = documents.load_one(dig(info, "data", "kubeconfig", default="").encode(), str(CLUSTER_INFO))
        cluster = kubeconfig["clusters"][0]["cluster"]
        return URL(cluster["server"]), b64decode(cluster["certificate-authority-data"]).decode()
    except (LookupError, TypeError, ValueError):
        raise HostplaneError(f"{name} has not published {CLUSTER_INFO} yet: see `hostplane status {name}`") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _issue_token(inside: Client, expiry: str) -> str:
    """It is returned once cluster-info is signed with it. kube-controller-manager deletes it when it has expired."""
    token_id, secret = _random(6), _random(16)
    fields = {
        "token-id": token_id,
        "token-secret": secret,
        "expiration": expiry,
        "auth-extra-groups": BOOTSTRAPPERS,
        "usage-bootstrap-authentication": "true",
        "usage-bootstrap-signing": "true",
        "description": "made by hostplane join-command",
    }
    name = f"bootstrap-token-{token_id}"
    await inside.create(kinds.SECRET.new(name, "kube-system", type="bootstrap.kubernetes.io/token", stringData=fields))

    def signed(info: Object) -> object:
        return dig(info, "data", f"jws-kubeconfig-{token_id}")

    try:
        async with asyncio.timeout(_SIGNING_SECONDS):
            await waiting.until(inside, kinds.CONFIG_MAP, CLUSTER_INFO.name, CLUSTER_INFO.namespace, holds=signed)
    except TimeoutError:
        await inside.delete(kinds.SECRET, name, "kube-system")
        raise HostplaneError(f"kube-controller-manager has not signed {CLUSTER_INFO} with the new token") from None
    return f"{token_id}.{secret}"


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
