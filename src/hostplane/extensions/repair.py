"""Undoing drift, from the record and without Helm."""

import time
from collections import deque
from collections.abc import Mapping

from hostplane.errors import HostplaneError
from hostplane.extensions import marks
from hostplane.extensions.marks import Ref, Release
from hostplane.extensions.records import Record
from hostplane.extensions.target import Target, summary
from hostplane.kube import kinds
from hostplane.kube.applier import covers
from hostplane.kube.client import ApiError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig, is_deleting
from hostplane.kube.tasks import settle

_FIRST = (kinds.NAMESPACE.name, kinds.CRD.name)
_BURST, _BURST_SECONDS = 20, 10  # against a controller that changes an object back each time


class Repairs:
    """For one version of one installation."""

    def __init__(self, release: Release, inputs: str) -> None:
        self.inputs = inputs
        self.failures: list[str] = []
        """What the last repair could not do."""
        self._release = release
        self._accepted: dict[Ref, str] = {}
        """The content of each object when it was last found or made right."""
        self._uids: dict[Ref, str] = {}
        self._recent: deque[float] = deque(maxlen=_BURST)

    def suspects(self, seen: Mapping[Ref, Object | None]) -> list[Ref]:
        return [ref for ref, found in seen.items() if not found or found["content"] != self._accepted.get(ref)]

    def pause(self) -> float:
        """Seconds until the next repair may be made."""
        return max(self._recent[0] + _BURST_SECONDS - time.monotonic(), 0) if len(self._recent) == _BURST else 0

    async def mend(self, target: Target, record: Record, suspects: list[Ref]) -> dict[Ref, Object]:
        """Summaries of the objects as they now are. One failure holds up no other."""
        wanted, mended, failures = record.objects(), {}, []

        async def attempt(ref: Ref) -> None:
            try:
                mended[ref] = now = summary(await self._mend(target, wanted[ref]))
                self._accepted[ref], self._uids[ref] = now["content"], now["metadata"]["uid"]
            except HostplaneError as error:
                failures.append(f"cannot put {ref} right: {error}")

        self._recent.append(time.monotonic())
        await settle(attempt(ref) for ref in suspects if ref.kind in _FIRST)
        await settle(attempt(ref) for ref in suspects if ref.kind not in _FIRST)
        self.failures = sorted(failures)
        return mended

    async def _mend(self, target: Target, wanted: Object) -> Object:
        ref = Ref.of(wanted)
        live = await target.find(ref)
        if live is None:
            return await target.apply(wanted)
        stripped = not marks.owner(live) and live["metadata"]["uid"] == self._uids.get(ref)
        if not (stripped or self._release.owns(live)):
            raise HostplaneError(marks.refusal(ref, live))
        if marks.has(wanted, "ignore"):
            if dig(live, "metadata", "labels", marks.EXTENSION):
                return live
            return await target.client.patch(await target.kind(ref), ref.key, {"metadata": self._release.marks()})
        wanted = await target.preserving(wanted, live)
        if is_deleting(live) or covers(live, wanted):
            return live
        try:
            return await target.apply(wanted)
        except ApiError as error:
            if error.status != 422 or not marks.is_replaceable(wanted, live):
                raise
        await target.delete(live)
        return await target.apply(wanted)
