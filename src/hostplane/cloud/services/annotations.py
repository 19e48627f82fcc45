"""A Service's annotations under service.beta.kubernetes.io/, read with errors that name them."""

import ipaddress
import re

from hostplane.azure.ids import url_path
from hostplane.cloud import flags
from hostplane.errors import InputError
from hostplane.kube import objects
from hostplane.kube.kinds import Object

PREFIX = "service.beta.kubernetes.io/"

_UNSUPPORTED = {
    "azure-load-balancer-configurations": "multiple load balancers are not supported",
    "azure-pls-create": "Private Link services are not supported",
}
_KNOWN = re.compile(
    r"azure-load-balancer-(internal|internal-subnet|ipv4|ipv6|resource-group|tcp-idle-timeout|disable-tcp-reset"
    r"|enable-high-availability-ports|health-probe-(protocol|request-path|interval|num-of-probe)|configurations)"
    r"|azure-pip-((name|prefix-id)(-ipv6)?|tags|ip-tags)|azure-dns-label-name|azure-additional-public-ips"
    r"|azure-disable-load-balancer-floating-ip|azure-allowed-(service-tags|ip-ranges)|azure-pls-create"
    r"|azure-deny-all-except-load-balancer-source-ranges"
    r"|port_[0-9]+_(no_lb_rule|no_probe_rule|health-probe_(protocol|port|interval|num-of-probe|request-path))"
)


class Annotations:
    def __init__(self, service: Object) -> None:
        held = objects.annotations(service).items()
        self._values = {key.removeprefix(PREFIX): value for key, value in held if key.startswith(PREFIX)}

    def get(self, *names: str) -> str | None:
        """The first of these that is there."""
        return next((self._values[name] for name in names if name in self._values), None)

    def text(self, name: str) -> str:
        return self._values.get(name, "").strip()

    def is_true(self, name: str) -> bool:
        """Anything but true or false is refused: a mistyped `internal` must not give a public address."""
        if self.text(name).lower() not in ("true", "false", ""):
            raise InputError(f"{PREFIX}{name} must be true or false, not {self._values[name]!r}")
        return self.text(name).lower() == "true"

    def number(self, *names: str, default: int, least: int, most: int) -> int:
        for name in names:
            if name in self._values:
                if re.fullmatch(r"\+?[0-9]{1,9}", self.text(name)) and least <= int(self.text(name)) <= most:
                    return int(self.text(name))
                raise InputError(
                    f"{PREFIX}{name} must be a whole number from {least} to {most}, not {self.text(name)!r}"
                )
        return default

    def name(self, name: str) -> str:
        """Of an Azure resource, or empty."""
        try:
            url_path(*filter(None, [self.text(name)]))
        except InputError as error:
            raise InputError(f"{PREFIX}{name}: {error}") from None
        return self.text(name)

    def addresses(self, name: str) -> tuple[str, ...]:
        return tuple(address(each, PREFIX + name) for each in flags.listed(self.text(name)))

    def refuse_unsupported(self) -> None:
        for name, reason in _UNSUPPORTED.items():
            if self.text(name).lower() not in ("", "false"):
                raise InputError(f"{PREFIX}{name} is set, but {reason}")

    def without_effect(self) -> list[str]:
        """Those that look like ours, and that upstream too passes over with a Standard load balancer."""
        ours = (name for name in self._values if name.startswith(("azure-", "port_")))
        return sorted(PREFIX + name for name in ours if not _KNOWN.fullmatch(name))


def address(text: str, source: str) -> str:
    try:
        if "%" not in text:
            return str(ipaddress.ip_address(text))
    except ValueError:
        pass
    raise InputError(f"{source}: {text!r} is not an IP address")
