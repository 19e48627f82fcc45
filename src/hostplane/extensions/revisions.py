"""Helm's own record of a release: a Secret for each revision, with gzipped JSON in base64.

A hosted cluster's administrator can write these, so they are capped, mostly left undecoded, and read in a thread.
"""

import asyncio
import gzip
import io
import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass

import msgspec

from hostplane.extensions.marks import Release
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, decode_secret, encode_secret, labels

_MAX_BYTES = 24 * 2**20
_COMPLETE = ("deployed", "superseded", "uninstalling")
_Fields = dict[str, msgspec.Raw]


@dataclass(frozen=True)
class Revision:
    key: Key
    fields: _Fields
    info: _Fields
    manifest: str

    @property
    def may_have_delete_hooks(self) -> bool:
        hooks = bytes(self.fields.get("hooks", b""))
        return b'"pre-delete"' in hooks or b'"post-delete"' in hooks

    async def rewrite(self, client: Client, manifest: str) -> None:
        """Helm deletes whatever a revision's manifest names, whoever owns it by now. So we decide what that says."""
        content = msgspec.json.encode(
            {**self.fields, "manifest": manifest, "info": {**self.info, "status": "deployed"}}
        )
        data = encode_secret({"release": b64encode(await asyncio.to_thread(gzip.compress, content, 6)).decode()})
        await client.patch(kinds.SECRET, self.key, {"metadata": {"labels": {"status": "deployed"}}, "data": data})


async def settle(client: Client, release: Release) -> Revision | None:
    """The last revision that was complete. All others are deleted: one that was cut short would block Helm for ever."""
    query = {"labelSelector": f"owner=helm,name={release.name}"}  # in one answer, so that the client's cap holds
    secrets = (await client.request("GET", kinds.SECRET.path(namespace=release.namespace), query=query))["items"]
    complete = [secret for secret in secrets if labels(secret).get("status") in _COMPLETE]
    newest = max(complete, key=lambda secret: labels(secret).get("version", "").zfill(10), default=None)
    last = await asyncio.to_thread(_read, newest) if newest else None
    for key in map(Key.of, secrets):
        if last is None or key != last.key:
            await client.delete(kinds.SECRET, key.name, key.namespace)
    return last


def _read(secret: Object) -> Revision | None:
    """None if it is damaged."""
    try:
        packed = io.BytesIO(b64decode(decode_secret(secret)["release"]))
        fields = msgspec.json.decode(gzip.GzipFile(fileobj=packed).read(_MAX_BYTES), type=_Fields)
        manifest = msgspec.json.decode(fields.get("manifest", b'""'), type=str)
        return Revision(Key.of(secret), fields, msgspec.json.decode(fields["info"], type=_Fields), manifest)
    except (KeyError, ValueError, OSError, EOFError, RecursionError, zlib.error):
        return None
