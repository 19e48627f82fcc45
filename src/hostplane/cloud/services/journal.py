"""What a Service has asked for that its present annotations may no longer tell, noted on it before Azure is written.

Without this, a crash and an edit together could hide a public IP in a resource group that nobody looks in again.
"""

from collections.abc import Iterable

import msgspec

from hostplane.azure.ids import url_path
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import annotations

ANNOTATION = "hostplane.dev/public-ips"
_MOST_GROUPS = 16


class Journal(msgspec.Struct, frozen=True, kw_only=True):
    version: int = 1
    groups: tuple[str, ...] = ()  # resource groups other than the cluster's
    tags: tuple[str, ...] = ()  # keys

    @classmethod
    def read(cls, service: Object) -> "Journal":
        """Anyone who can edit the Service can write here, so what cannot be read counts as empty."""
        try:
            journal = msgspec.json.decode(annotations(service).get(ANNOTATION, "{}"), type=cls)
            url_path(*journal.groups)
        except (msgspec.DecodeError, InputError, RecursionError):
            return cls()
        return journal if journal.version == 1 and len(journal.groups) <= _MOST_GROUPS else cls()

    def plus(self, groups: Iterable[str], tags: Iterable[str]) -> "Journal":
        all_groups = {group.lower() for group in (*self.groups, *groups)}
        return Journal(groups=tuple(sorted(all_groups)), tags=tuple(sorted({*self.tags, *tags})))

    def text(self) -> str | None:
        return msgspec.json.encode(self).decode() if self.groups or self.tags else None
