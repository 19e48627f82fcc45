"""Checks of Machines and MachineDeployments that need no provider. Each raises an InputError that names the field."""

import re
from collections.abc import Mapping

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_identity
from msgspec.structs import fields

from hostplane import durations
from hostplane.api import model, versions
from hostplane.api.machine_sets import DeploymentSpec, RollingUpdate
from hostplane.api.machines import TIMEOUTS, MachineSpec, Metadata
from hostplane.api.model import DNS_LABEL
from hostplane.errors import InputError
from hostplane.kube import selectors

_HOST = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_KEY, _VALUE = re.compile(rf"((?=[^/]{{1,253}}/){_HOST}/)?{_WORD}", re.ASCII), re.compile(f"({_WORD})?", re.ASCII)
# A Node gets a certificate for its name, and clients trust these names to be the control plane.
_RESERVED_NAMES = re.compile(r"localhost|kubernetes(\.default)?|.*\.svc(\..*)?")
_MAX_SKEW = 3  # minor versions, by Kubernetes' version skew policy


def check_node_name(name: str) -> None:
    if len(name) > 63 or not re.fullmatch(_HOST, name) or _RESERVED_NAMES.fullmatch(name):
        raise InputError(
            f"{name[:80]!r} cannot name a Node: give the Machine, or its spec.metadata.name, "
            "a lower-case host name of at most 63 characters that the control plane does not use"
        )


def check_machine(spec: MachineSpec, path: str) -> None:
    if spec.provider_id:
        raise InputError(f"{path}.providerID: leave it out; it is set when the instance has been made")
    _check_metadata(spec.metadata, f"{path}.metadata")
    for taint in spec.taints:
        _check_labels({taint.key: taint.value}, f"{path}.taints")
    if len({(taint.key, taint.effect) for taint in spec.taints}) < len(spec.taints):
        raise InputError(f"{path}.taints: two have the same key and effect")
    config = spec.provider_spec.value
    for index, key in enumerate(config.ssh_public_keys):
        _check_ssh_key(key, f"{path}.providerSpec.value.sshPublicKeys[{index}]")
    if config.ca_public_key:
        _check_ssh_key(config.ca_public_key, f"{path}.providerSpec.value.caPublicKey")


def check_unchanged(old: MachineSpec, new: MachineSpec) -> None:
    for field in fields(MachineSpec):
        before, after = getattr(old, field.name), getattr(new, field.name)
        if before != after and (before or field.name != "provider_id"):
            raise InputError(f"spec.{field.encode_name}: a Machine cannot change; change its MachineDeployment instead")


def check_deployment(spec: DeploymentSpec) -> None:
    selector, template = spec.selector, spec.template
    if not selector.match_labels and not selector.match_expressions:
        raise InputError("spec.selector: it cannot be empty; give matchLabels from spec.template.metadata.labels")
    for each in selector.match_expressions:
        _check_labels({each.key: ""}, "spec.selector.matchExpressions")
        if bool(each.values) != (each.operator in ("In", "NotIn")):
            raise InputError("spec.selector.matchExpressions: In and NotIn need values, and the others take none")
    _check_metadata(template.metadata, "spec.template.metadata")
    check_timeouts(template.metadata.annotations, "spec.template.metadata.annotations")
    if not selectors.matches(model.write(selector), template.metadata.labels):
        raise InputError("spec.selector: it does not match spec.template.metadata.labels")
    if template.spec.metadata.name:
        raise InputError("spec.template.spec.metadata.name: leave it out, as each Node needs a name of its own")
    _check_rolling(spec.strategy.rolling_update)


def check_timeouts(annotations: Mapping[str, str], path: str) -> None:
    for name in annotations.keys() & TIMEOUTS:
        try:
            durations.parse(annotations[name])
        except InputError as error:
            raise InputError(f"{path}: {name}: {error}") from None


def kubelet_version(asked: str, before: str, control_plane: str, path: str) -> str:
    """The exact version. One that is left out, or lacks its patch, stays at `before`: nothing rolls out unasked."""
    field = f"{path}.versions.kubelet"
    if asked and not re.fullmatch(versions.PATTERN, asked):
        raise InputError(f"{field}: {asked[:80]!r} is not a version such as {control_plane}")
    exact = asked.removeprefix("v")
    if len(versions.numbers(exact)) < 3:
        known = (before, control_plane, *versions.PATCHES.values())
        exact = next((each for each in known if each and exact in ("", versions.minor(each))), exact)
    behind = versions.numbers(control_plane)[1] - versions.numbers(exact)[1]
    if behind < 0:
        raise InputError(f"{field}: {exact} is newer than the control plane, which runs {control_plane}")
    if behind > _MAX_SKEW:
        raise InputError(
            f"{field}: {exact} is over {_MAX_SKEW} minor versions behind the control plane's {control_plane}"
        )
    if len(versions.numbers(exact)) < 3:
        raise InputError(f"{field}: give {exact} with its patch version, such as {exact}.0")
    return exact


def _check_rolling(rolling: RollingUpdate) -> None:
    path, amounts = "spec.strategy.rollingUpdate", []
    for name, value in (("maxSurge", rolling.max_surge), ("maxUnavailable", rolling.max_unavailable)):
        if not re.fullmatch("[0-9]{1,9}" if isinstance(value, int) else "[0-9]{1,9}%", str(value)):
            raise InputError(f"{path}.{name}: must be a number such as 1, without quotes, or a percentage such as 25%")
        amounts.append(int(str(value).removesuffix("%")))
    if isinstance(rolling.max_unavailable, str) and amounts[1] > 100:
        raise InputError(f"{path}.maxUnavailable: cannot be more than 100%")
    if not any(amounts):
        raise InputError(f"{path}: maxSurge and maxUnavailable cannot both be 0, or no Machine could be replaced")


def _check_metadata(metadata: Metadata, path: str) -> None:
    _check_labels(metadata.labels, f"{path}.labels")
    _check_labels(dict.fromkeys(map(str.lower, metadata.annotations), ""), f"{path}.annotations")


def _check_labels(labels: Mapping[str, str], path: str) -> None:
    for key, value in labels.items():
        if not _KEY.fullmatch(key):
            raise InputError(f"{path}: {key[:80]!r} is not a key such as example.com/pool")
        if not _VALUE.fullmatch(value):
            raise InputError(f"{path}: the value of {key} must be at most 63 letters, digits, '-', '_' and '.'")


def _check_ssh_key(key: str, path: str) -> None:
    """The text is never repeated, as it may be a private key."""
    if len(key.strip().splitlines()) != 1:
        raise InputError(f"{path}: must be one line, as in a .pub file")
    try:
        load_ssh_public_identity(key.strip().encode())
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"{path}: is not an SSH public key, such as `ssh-ed25519 AAAA...`") from None
