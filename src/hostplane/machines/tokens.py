"""One bootstrap token for each Machine, from just before it is made until its Node has joined."""

import secrets
import string
from datetime import UTC, datetime, timedelta

from hostplane.components.machine_settings import BOOTSTRAP_GROUP, TOKEN_NAMESPACE
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, decode_secret, encode_secret, labels, timestamp
from hostplane.machines.world import TOKEN_LABEL, World, uid

_LIFETIME = timedelta(hours=1)


class Tokens:
    def __init__(self, world: World) -> None:
        self._world = world
        self._by_machine = world.tokens.index(lambda secret: [labels(secret)[TOKEN_LABEL]])

    async def issue(self, machine: Object) -> str:
        """The same token on every call, with at least half of its lifetime left."""
        client, now = self._world.client, datetime.now(UTC)
        expiry = encode_secret({"expiration": timestamp(now + _LIFETIME)})
        if not (found := self._by_machine[uid(machine)]):
            secret = self._world.remember(await client.create(_new_secret(machine, expiry)))
        elif decode_secret(secret := found[0])["expiration"].decode() < timestamp(now + _LIFETIME / 2):
            self._world.remember(await client.replace(secret | {"data": secret["data"] | expiry}))
        values = decode_secret(secret)
        return f"{values['token-id'].decode()}.{values['token-secret'].decode()}"

    async def revoke(self, machine: Object) -> None:
        for secret in self._by_machine[uid(machine)]:
            await self._world.delete(secret)


def _new_secret(machine: Object, expiry: dict[str, str]) -> Object:
    """It may not sign: a kubelet is given the CA, and each signature would be a write to cluster-info."""
    values = {
        "token-id": _random(6),
        "token-secret": _random(16),
        "description": f"Lets Machine {Key.of(machine)} join.",
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": BOOTSTRAP_GROUP,
    }
    return kinds.SECRET.new(
        f"bootstrap-token-{values['token-id']}",
        TOKEN_NAMESPACE,
        metadata={"labels": {TOKEN_LABEL: uid(machine)}},
        type="bootstrap.kubernetes.io/token",
        data=encode_secret(values) | expiry,
    )


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))
