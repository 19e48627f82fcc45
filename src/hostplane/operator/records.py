"""Where a cluster's record is kept: one Secret in the cluster's namespace."""

import msgspec

from hostplane.api import reasons
from hostplane.components import record
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.applier import Applier
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, decode_secret, dig, encode_secret
from hostplane.runtimes.runtime import BlockedError, Hosted, id_of

NAME = "cluster"
_RECORD, _SITE = "record.json", "site.json"


class Records:
    """Each record is read once and then held, so a Secret that is edited or deleted is put back, keys and all."""

    def __init__(self, applier: Applier) -> None:
        self._applier = applier
        self._held: dict[str, bytes] = {}

    def load(self, namespace: str) -> Record | None:
        """A copy, which the pass may change."""
        if namespace not in self._held:
            if (secret := self._applier.get(kinds.SECRET, NAME, namespace)) is None:
                return None
            try:
                self._held[namespace] = _decode(secret).encode()
            except HostplaneError as error:
                raise BlockedError(reasons.RECORD_LOST, str(error)) from None
        return record.decode(self._held[namespace], namespace)

    async def save(self, cluster: Hosted, site: Site) -> None:
        """The Site is stored for commands to read, such as `diff`; it is worked out afresh in every pass."""
        encoded = self._held[cluster.namespace_name] = cluster.record.encode()
        data = encode_secret({_RECORD: encoded.decode(), _SITE: msgspec.json.encode(site).decode()})
        await self._applier.apply(_owner(cluster.id), [kinds.SECRET.new(NAME, cluster.namespace_name, data=data)])

    async def delete(self, namespace: str) -> None:
        await self._applier.sync(_owner(id_of(namespace)), [])
        self._held.pop(namespace, None)


async def read(client: Client, resource: Object) -> tuple[Record, Site]:
    """For commands, whose user needs the right to read that Secret."""
    namespace = dig(resource, "status", "namespace")
    secret = await client.find(kinds.SECRET, NAME, namespace) if namespace else None
    if secret is None:
        raise HostplaneError(f"the cluster {resource['metadata']['name']} has not started yet")
    return _decode(secret), msgspec.json.decode(decode_secret(secret)[_SITE], type=Site)


def _decode(secret: Object) -> Record:
    return record.decode(decode_secret(secret).get(_RECORD, b""), f"the Secret {Key.of(secret)}")


def _owner(cluster_id: str) -> str:
    return f"{cluster_id}.record"
