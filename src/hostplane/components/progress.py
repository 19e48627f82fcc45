"""The sequences that a cluster can be in the middle of. They are stored, so any operator can carry them on."""

from typing import Literal

import msgspec

UpgradeStep = Literal["workers", "backup", "api-server", "controllers"]
RotationStep = Literal["trust", "reissue", "workers", "secrets", "drop"]


class Upgrade(msgspec.Struct):
    target: str
    step: UpgradeStep = "workers"

    @property
    def has_begun(self) -> bool:
        """Whether the new API server may have written to etcd, after which there is no way back."""
        return self.step in ("api-server", "controllers")


class KeyRotation(msgspec.Struct):
    token: str
    step: RotationStep = "trust"
    since: str = ""
    """When this step began."""
