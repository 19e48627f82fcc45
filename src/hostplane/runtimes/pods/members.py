"""The pods and volumes of a StatefulSet's members."""

from contextlib import suppress
from dataclasses import dataclass

from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client, ConflictError, UnreachableError
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import Key, dig, is_deleting, labels
from hostplane.runtimes.pods import names

_LOG_TAIL = {"tailLines": "1000", "limitBytes": str(2**20)}  # a Go program's stack traces follow its last words


@dataclass(frozen=True)
class Replica:
    """One member's pod, which is on a node and not being deleted, and its claim."""

    client: Client
    pod: Object
    claim: Object | None

    @property
    def revision(self) -> str:
        return labels(self.pod).get(names.FINGERPRINT, "")

    @property
    def claim_deleted(self) -> bool:
        """Kubernetes keeps a deleted claim until its pod has gone."""
        return self.claim is not None and is_deleting(self.claim)

    async def exit_log(self) -> str:
        """The end of its log if its program has ended, and otherwise nothing."""
        container: Object = next(iter(self.pod["status"]["containerStatuses"]), {})
        ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated")
        if not ended or "running" in container["state"]:
            return ""
        key = Key.of(self.pod)
        try:
            log = await self.client.send("GET", kinds.POD.path(key.name, key.namespace, "log"), query=_LOG_TAIL)
        except (ApiError, UnreachableError) as error:
            if isinstance(error, ApiError) and error.status == 403:
                raise
            return ""  # the pod or its node has gone
        return log.decode(errors="replace")

    async def restart(self) -> None:
        """A new pod starts at once, whereas the kubelet waits up to five minutes after a crash."""
        await delete_exactly(self.client, kinds.POD, self.pod)

    async def discard_data(self) -> None:
        """The StatefulSet makes a new claim with the new pod."""
        if self.claim:
            await delete_exactly(self.client, kinds.VOLUME_CLAIM, self.claim)
        await self.restart()


async def delete_exactly(client: Client, kind: Kind, obj: Object, **options: object) -> None:
    """Never a successor of the same name."""
    key = Key.of(obj)
    with suppress(ConflictError):
        await client.delete(kind, key.name, key.namespace, preconditions={"uid": obj["metadata"]["uid"]}, **options)
