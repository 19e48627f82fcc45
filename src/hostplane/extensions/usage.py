"""Whether objects still need an extension's controller. There may be any number, so only one is ever held."""

import asyncio
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

import msgspec

from hostplane.api.extensions import Offer
from hostplane.errors import HostplaneError
from hostplane.extensions.marks import EXTENSION, Ref
from hostplane.kube import kinds, waiting
from hostplane.kube.client import Client, NotFoundError, decode
from hostplane.kube.kinds import Kind, Object
from hostplane.kube.objects import dig, is_true

_GROUP = "extensions.gardener.cloud"
_PAGE_SIZE = "20"
_WATCH_SECONDS = 600
_PAUSE, _RETRY = 0.2, 5


@dataclass(frozen=True)
class Use:
    """The objects of one CRD that an extension looks after: all of them, or those of one spec.type."""

    crd: str
    type: str = ""


def uses(offers: Iterable[Offer], inventory: Iterable[Ref]) -> set[Use]:
    registered = {Use(f"{offer.kind.lower().replace('entry', 'entrie')}s.{_GROUP}", offer.type) for offer in offers}
    return registered | {Use(ref.name) for ref in inventory if ref.is_crd}


def kind_of(crd: Object) -> Kind | None:
    """None while it is not served."""
    spec = crd["spec"]
    served = sorted((each for each in spec["versions"] if each["served"]), key=lambda each: not each["storage"])
    if not (served and is_true(crd, "Established")):
        return None
    names = spec["names"]
    return Kind(f"{spec['group']}/{served[0]['name']}", names["kind"], names["plural"], spec["scope"] == "Namespaced")


@dataclass(frozen=True)
class Search:
    """The extension's own objects do not count, nor those that one of them owns."""

    client: Client
    use: Use
    extension: str
    own: Set[tuple[str, str]]
    """The kinds and names of its objects."""

    async def find(self) -> Ref | None:
        kind = await self._kind()
        return (await self._first(kind))[0] if kind else None

    async def follow(self, report: Callable[[Ref | None], None]) -> None:
        """Until cancelled."""
        while True:
            try:
                if kind := await self._kind():
                    await self._follow_kind(kind, report)
                report(None)
                await waiting.until(self.client, kinds.CRD, self.use.crd, holds=kind_of)
            except NotFoundError:
                await asyncio.sleep(_PAUSE)  # its CRD has just gone
            except HostplaneError:
                await asyncio.sleep(_RETRY)

    async def _follow_kind(self, kind: Kind, report: Callable[[Ref | None], None]) -> None:
        while True:
            witness, version = await self._first(kind)
            report(witness)
            query = self._filter() | {
                "watch": "true",
                "resourceVersion": version,
                "timeoutSeconds": str(_WATCH_SECONDS),
            }
            if witness:
                query["fieldSelector"] = f"metadata.name={witness.name}"
            path = kind.path(namespace=witness.namespace if witness else "")
            async with self.client.stream(path, query, silence=_WATCH_SECONDS + 5) as lines:
                async for line in lines:
                    event = msgspec.json.decode(line, type=Object)
                    counts = event["type"] in ("ADDED", "MODIFIED") and self._counts(event["object"])
                    if event["type"] == "ERROR" or counts != bool(witness):
                        break
                else:
                    await asyncio.sleep(_PAUSE)

    async def _kind(self) -> Kind | None:
        crd = await self.client.find(kinds.CRD, self.use.crd)
        return kind_of(crd) if crd else None

    async def _first(self, kind: Kind) -> tuple[Ref | None, str]:
        version = ""
        async for version, items in self.client.pages(kind, "", self._filter() | {"limit": _PAGE_SIZE}):
            if found := next(filter(self._counts, (decode(kind, item) for item in items)), None):
                return Ref.of(found), version
        return None, version

    def _counts(self, obj: Object) -> bool:
        owners = {(each["kind"], each["name"]) for each in obj["metadata"].get("ownerReferences", [])}
        return not owners & self.own and self.use.type in ("", dig(obj, "spec", "type"))

    def _filter(self) -> dict[str, str]:
        return {"labelSelector": f"{EXTENSION}!={self.extension}"}
