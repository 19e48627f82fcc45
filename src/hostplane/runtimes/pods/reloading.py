"""Getting a changed certificate into running pods, and knowing when the API server uses it."""

import asyncio
import ssl
from collections.abc import Sequence
from contextlib import suppress

from hostplane.components.component import API_SERVER
from hostplane.components.site import Address
from hostplane.components.workload import Workload
from hostplane.kube import kinds
from hostplane.kube.applier import digest
from hostplane.kube.client import Client, NotFoundError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, dig, encode_secret
from hostplane.runtimes.runtime import READY, Health

_PATIENCE, _POLL = 2, 0.05  # seconds

# Nothing is sent on these connections: they only show which certificate is served.
_UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_UNVERIFIED.check_hostname, _UNVERIFIED.verify_mode = False, ssl.CERT_NONE


def is_behind(secret: Object | None, workload: Workload) -> bool:
    held = dig(secret, "data")
    return held is not None and any(held.get(name) != text for name, text in encode_secret(workload.reloaded).items())


async def nudge(client: Client, pod: Object, workload: Workload) -> None:
    """A kubelet copies a changed Secret into a pod within a minute or so, but at once if the pod changes too."""
    patch = {"metadata": {"annotations": {f"hostplane.dev/{workload.name}": digest(workload.reloaded)}}}
    with suppress(NotFoundError):
        await client.patch(kinds.POD, Key.of(pod), patch)


async def serves(addresses: Sequence[Address], pem: str) -> Health:
    """Whether each address shows the certificate that `pem` begins with. It waits a little for that."""
    wanted = ssl.PEM_cert_to_DER_cert(pem[: pem.index(ssl.PEM_FOOTER)] + ssl.PEM_FOOTER)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            for address in addresses:
                trouble = f"{API_SERVER} does not answer at {address.url}"
                while (shown := await _certificate_at(address)) != wanted:
                    trouble = f"{API_SERVER} is loading its new certificate" if shown else trouble
                    await asyncio.sleep(_POLL)
        return READY
    return Health(False, "Starting", trouble, serving=True)


async def _certificate_at(address: Address) -> bytes | None:
    try:
        _, writer = await asyncio.open_connection(*address, ssl=_UNVERIFIED, server_hostname=API_SERVER)
    except OSError:
        return None
    certificate: bytes = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.close()
    return certificate
