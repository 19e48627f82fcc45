"""What the management cluster's administrator decides, and what a spec may therefore ask for."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from hostplane import __version__
from hostplane.api.cluster import Spec
from hostplane.components.site import UPSTREAM_REGISTRY
from hostplane.errors import InputError

# Flags with which a program would read or write a file, or call an address, of the spec's choosing.
_REACHING_OUT = re.compile(
    r"(^|-)((ca|cert|key)?file|filepath|path|dir|folder|config|kubeconfig|manifest|certificate|authority|cert|key"
    r"|endpoint|address|ip|urls?|discovery|proxy)"
    r"(-(nfs|hostpath|srv))?$"
)
_EXCEPTIONS = {
    "enable-logs-handler": True,  # serves /var/log
    "runtime-config": False,
}


@dataclass(frozen=True)
class Settings:
    image: str = f"hostplane:{__version__}"
    """hostplane's own image, for the components that we wrote."""
    registry: str = UPSTREAM_REGISTRY
    etcd_version: str = "3.5.16"
    namespace: str = "hostplane-system"
    """The operator's."""
    allowed_images: tuple[str, ...] = ()
    """Shell patterns."""
    allowed_flags: tuple[str, ...] = ()
    """Each as component/flag."""
    reachable_cidrs: tuple[str, ...] = ()
    """Private ranges that control planes may connect to, such as their workers' networks."""
    blocked_cidrs: tuple[str, ...] = ()
    """Public ranges that they may not connect to, such as the management cluster's own."""
    backups: Path | None = None
    """A folder for the backups of clusters that name no destination."""

    def check(self, spec: Spec) -> None:
        """A spec's author is not trusted to run code, or name files, in the management cluster."""
        if spec.platform.local:
            raise InputError(
                "spec.platform.local runs kubelets on this machine, so it needs the embedded management cluster"
            )
        overrides = spec.components.given()
        images = {f"components.{name}.image": override.image for name, override in overrides.items()}
        images["imageRegistry"] = spec.image_registry and f"{spec.image_registry}/"
        images["platform.external.image"] = spec.platform.external.image if spec.platform.external else None
        for field, image in images.items():
            if image and not any(fnmatchcase(image, pattern) for pattern in self.allowed_images):
                raise InputError(f"spec.{field}: {image} is not allowed; the operator's --allow-image can allow it")
        for name, override in overrides.items():
            for flag in filter(_reaches_out, override.extra_args):
                if f"{name}/{flag}" not in self.allowed_flags:
                    raise InputError(
                        f"spec.components.{name}.extraArgs: --{flag} names a file or an address; "
                        f"the operator's --allow-flag {name}/{flag} can allow it"
                    )


def _reaches_out(flag: str) -> bool:
    return _EXCEPTIONS.get(flag, bool(_REACHING_OUT.search(flag)))
