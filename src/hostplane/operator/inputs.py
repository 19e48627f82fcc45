"""The Secrets and ConfigMaps that specs name. Each is watched by itself, so no other of the user's is ever read."""

import asyncio
from collections.abc import Callable, Mapping

from hostplane.api.cluster import Spec, references
from hostplane.components.record import input_name
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.client import Client
from hostplane.kube.informer import Informer
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key, decode_secret, dig
from hostplane.runtimes.runtime import BlockedError

MAX_BYTES = 64 * 1024

Copies = dict[str, dict[str, str]]


class Inputs:
    def __init__(self, client: Client, changed: Callable[[Key], None]) -> None:
        self._client, self._changed = client, changed
        self._watches: dict[Key, dict[tuple[Kind, str], tuple[Informer, asyncio.Task[None]]]] = {}

    async def copy(self, cluster: Key, spec: Spec, held: Mapping[str, dict[str, str]]) -> Copies:
        """The current contents. What has been deleted keeps the content that is `held`."""
        copies = {}
        for (kind, name), informer in self._follow(cluster, references(spec)).items():
            await informer.ready()
            entry = input_name(kind, name)
            if live := informer.get(name, cluster.namespace):
                copies[entry] = contents(live)
            elif entry in held:
                copies[entry] = held[entry]
            else:
                raise BlockedError("InputMissing", f"the {kind.name} {Key(cluster.namespace, name)} does not exist")
        return copies

    def versions(self, cluster: Key) -> dict[str, str]:
        watched = self._watches.get(cluster, {}).items()
        return {
            input_name(kind, name): dig(
                informer.get(name, cluster.namespace), "metadata", "resourceVersion", default="0"
            )
            for (kind, name), (informer, _) in watched
        }

    def forget(self, cluster: Key) -> None:
        self._follow(cluster, [])

    def close(self) -> None:
        for cluster in list(self._watches):
            self.forget(cluster)

    def _follow(self, cluster: Key, wanted: list[tuple[Kind, str]]) -> dict[tuple[Kind, str], Informer]:
        before = self._watches.pop(cluster, {})
        now = {each: before.pop(each) if each in before else self._watch(cluster, *each) for each in set(wanted)}
        for _, task in before.values():
            task.cancel()
        if now:
            self._watches[cluster] = now
        return {each: informer for each, (informer, _) in now.items()}

    def _watch(self, cluster: Key, kind: Kind, name: str) -> tuple[Informer, asyncio.Task[None]]:
        informer = Informer(self._client, kind, cluster.namespace, fields=f"metadata.name={name}", period=300)
        informer.on_touch(lambda _: self._changed(cluster))
        return informer, asyncio.create_task(informer.run())


def contents(obj: Object) -> dict[str, str]:
    """What a Secret or ConfigMap holds, whether it is stored or in a file."""
    title = f"the {obj['kind']} {Key.of(obj)}"
    values = obj.get("data") or {}
    if obj["kind"] == kinds.SECRET.name:
        try:
            values = {key: value.decode("utf-8-sig") for key, value in decode_secret(obj).items()}
        except ValueError:
            raise InputError(f"{title} holds a value that is not base64 of UTF-8 text") from None
    values = values | (obj.get("stringData") or {})
    if sum(map(len, values.values())) > MAX_BYTES:
        raise InputError(f"{title} is larger than {MAX_BYTES // 1024} KiB")
    return values


class Placeholders(dict[str, str]):
    """Stands in for a Secret or ConfigMap that is not at hand. It claims to have every key."""

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> str:
        return "placeholder"
