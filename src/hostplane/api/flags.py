"""Which flags and feature gates a spec may set."""

import json
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from importlib import resources
from typing import TypedDict

from hostplane.errors import InputError

_SERVING = "bind-address secure-port cert-dir tls-cert-file tls-private-key-file client-ca-file help version"
_REQUEST_HEADERS = "requestheader-client-ca-file requestheader-allowed-names"
_CLIENT = "kubeconfig master authentication-kubeconfig authorization-kubeconfig authorization-always-allow-paths"
_OWNED = {
    "etcd": """name data-dir wal-dir config-file listen-peer-urls listen-client-urls listen-client-http-urls
        listen-metrics-urls advertise-client-urls initial-advertise-peer-urls initial-cluster initial-cluster-state
        initial-cluster-token force-new-cluster cert-file key-file trusted-ca-file client-cert-auth auto-tls
        peer-cert-file peer-key-file peer-trusted-ca-file peer-client-cert-auth peer-auto-tls unsafe-no-fsync
        log-outputs help version""",
    "kube-apiserver": f"""{_SERVING} {_REQUEST_HEADERS} feature-gates advertise-address endpoint-reconciler-type
        etcd-servers etcd-servers-overrides etcd-prefix etcd-cafile etcd-certfile etcd-keyfile
        encryption-provider-config anonymous-auth authentication-config authorization-config authorization-mode
        token-auth-file oidc-issuer-url oidc-client-id audit-policy-file audit-log-path egress-selector-config-file
        service-cluster-ip-range service-account-key-file service-account-signing-key-file kubelet-client-certificate
        kubelet-client-key proxy-client-cert-file proxy-client-key-file permit-port-sharing storage-media-type""",
    "kube-controller-manager": f"""{_SERVING} {_REQUEST_HEADERS} {_CLIENT} feature-gates leader-elect cluster-cidr
        service-cluster-ip-range allocate-node-cidrs cloud-provider cloud-config cluster-signing-cert-file
        cluster-signing-key-file root-ca-file service-account-private-key-file use-service-account-credentials""",
    "kube-scheduler": f"{_SERVING} {_REQUEST_HEADERS} {_CLIENT} feature-gates leader-elect write-config-to",
    "cloud-controller-manager": f"{_SERVING} {_CLIENT} cloud-config cloud-provider cluster-name leader-elect",
}
OWNED = {component: sorted(names.split()) for component, names in _OWNED.items()}
"""Flags that wire a cluster together or keep it safe."""


class Known(TypedDict):
    flags: dict[str, list[str]]
    gates: list[str]
    locked_gates: dict[str, bool]


@cache
def known(minor: str) -> Known:
    """What upstream's programs accept. `tools/known_flags.py` reads it from them."""
    every: dict[str, Known] = json.loads(resources.files(__package__).joinpath("known_flags.json").read_bytes())
    return every[minor]


def takes_flag(minor: str, component: str, name: str) -> bool:
    """Only the kube-* programs' flags are known; any other program judges its own when it starts."""
    return name in known(minor)["flags"].get(component, [name])


def takes_gate(minor: str, name: str, enabled: bool) -> bool:
    return name in known(minor)["gates"] or known(minor)["locked_gates"].get(name) == enabled


def check_flags(component: str, names: Iterable[str], minor: str) -> None:
    path = f"spec.components.{component}.extraArgs"
    for name in names:
        if name.startswith("-") or not name.replace("-", "").isalnum():
            raise InputError(f"{path}: write {name!r} as a bare flag name, such as max-requests-inflight")
        if name in OWNED.get(component, ()):
            raise InputError(f"{path}: hostplane sets --{name} itself, so it cannot be overridden")
        if not takes_flag(minor, component, name):
            accepted = known(minor)["flags"][component]
            raise InputError(f"{path}: {component} {minor} has no flag --{name}{_suggestion(name, accepted)}")


def check_gates(gates: Mapping[str, bool], minor: str) -> None:
    free, locked = known(minor)["gates"], known(minor)["locked_gates"]
    for name, enabled in gates.items():
        if name not in free and name not in locked:
            raise InputError(f"spec.featureGates: Kubernetes {minor} has no gate {name}{_suggestion(name, free)}")
        if locked.get(name, enabled) != enabled:
            raise InputError(f"spec.featureGates: {name} is locked to {str(not enabled).lower()} in Kubernetes {minor}")


def _suggestion(name: str, choices: Collection[str]) -> str:
    return "".join(f"; did you mean {match}?" for match in get_close_matches(name, choices, 1, 0.8))
