"""All that can be known to be wrong with a spec before anything runs. Commands and the operator share it."""

import re

from hostplane import durations
from hostplane.api import flags, versions
from hostplane.api.cluster import NAME_RULE, Spec
from hostplane.api.model import DNS_LABEL
from hostplane.errors import InputError

_SHORTEST_LIFETIME, _LONGEST_LIFETIME = 30, 87600 * 3600


def check_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(DNS_LABEL, name)):
        raise InputError(f"{name!r} is not a valid name: {NAME_RULE}")


def check(spec: Spec, current: str = "", preferred: tuple[str, ...] = ()) -> str:
    """The exact version that `spec` asks of a cluster that runs `current`. Immutable fields are left to the CRD."""
    version = versions.resolve(spec.version or "", current, preferred)
    versions.check_move(current or version, version)
    spec.networking.check()
    flags.check_gates(spec.feature_gates, versions.minor(version))
    for component, override in spec.components.given().items():
        flags.check_flags(component, override.extra_args, versions.minor(version))
        if any("\0" in str(value) for value in override.extra_args.values()):
            raise InputError(f"spec.components.{component}.extraArgs: a value holds a NUL character")
    if len(spec.platform.chosen()) > 1:
        raise InputError(f"spec.platform: choose one of {' and '.join(spec.platform.chosen())}")
    if spec.expose.type == "Gateway" and not (spec.expose.hostname and spec.expose.gateway):
        raise InputError("spec.expose: the type Gateway needs a hostname and a gateway")
    if not _SHORTEST_LIFETIME <= durations.parse(spec.certificate_lifetime) <= _LONGEST_LIFETIME:
        raise InputError("spec.certificateLifetime must be between 30s and 87600h")
    for field, duration in {"sleepAfter": spec.sleep_after, "ttl": spec.ttl}.items():
        if duration and durations.parse(duration) < 1:
            raise InputError(f"spec.{field} must be at least 1s; leave it out to turn it off")
    if spec.sleep_after and spec.audit and any(rule.get("level") == "None" for rule in spec.audit.rules):
        raise InputError("spec.sleepAfter counts requests by the audit log, so no audit rule may have the level None")
    if spec.backup:
        spec.backup.check()
    _check_certificates(spec)
    return version


def _check_certificates(spec: Spec) -> None:
    bundles = {
        "serviceCA": spec.service_ca,
        "oidc.ca": spec.oidc and spec.oidc.ca,
        "platform.azure.resourceManagerCA": spec.platform.azure and spec.platform.azure.resource_manager_ca,
    }
    for field, pem in bundles.items():
        if pem:
            from hostplane.pki import certificates  # most specs have none, and commands must start quickly

            certificates.clean_bundle(pem, f"spec.{field}")
