"""The API server's configuration documents: sign-in, encryption and audit."""

import hashlib
import json
from base64 import b64encode

from hostplane.api.access import Audit, Oidc
from hostplane.components import local_settings
from hostplane.kube.kinds import Object
from hostplane.pki.certificates import clean_bundle

OPERATOR_USER = "hostplane:operator"

_ANONYMOUS_PATHS = ("/livez", "/readyz", "/healthz", "/api/v1/namespaces/kube-public/configmaps/cluster-info")
_OWN_USERS = (
    "system:apiserver",
    "system:anonymous",
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:konnectivity-server",
    "cloud-controller-manager",
    "machine-controller",
    local_settings.USER,
    OPERATOR_USER,
)
# Even with empty prefixes, an issuer cannot speak for the cluster's own users and groups.
_NO_SYSTEM_NAMES = [
    {
        "expression": "!user.username.startsWith('system:') && !user.username.startsWith('hostplane:')"
        " && user.groups.all(group, !group.startsWith('system:'))",
        "message": "names that start with system: or hostplane: are reserved",
    }
]
_SENSITIVE = [
    {"group": "", "resources": ["secrets", "configmaps", "serviceaccounts/token"]},
    {"group": "authentication.k8s.io", "resources": ["tokenreviews"]},
]


def authentication(oidc: Oidc | None) -> str:
    """Whatever RBAC grants them, anonymous users get only health and what a joining node reads."""
    anonymous = {"enabled": True, "conditions": [{"path": path} for path in _ANONYMOUS_PATHS]}
    issuers = [_issuer(oidc)] if oidc else []
    return _document("apiserver.config.k8s.io/v1beta1", "AuthenticationConfiguration", anonymous=anonymous, jwt=issuers)


def encryption(keys: list[str]) -> str:
    """Secretbox, as AES-GCM is unsafe past 200,000 writes with one key. Plain Secrets are not even read."""
    named = [
        {"name": hashlib.sha256(key.encode()).hexdigest()[:8], "secret": b64encode(bytes.fromhex(key)).decode()}
        for key in keys
    ]
    resources = [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": named}}]}]
    return _document("apiserver.config.k8s.io/v1", "EncryptionConfiguration", resources=resources)


def audit_policy(audit: Audit) -> str:
    """The first rule that matches decides, so no rule of the user's can put a Secret's content in the log."""
    routine = {"level": "None", "userGroups": ["system:nodes", "system:serviceaccounts:kube-system"]}
    rules = [
        {"level": "None", "users": _OWN_USERS},
        routine | {"resources": _SENSITIVE},
        {"level": "Metadata", "resources": _SENSITIVE},
        *audit.rules,
        routine,
        {"level": audit.level},
    ]
    return _document("audit.k8s.io/v1", "Policy", omitStages=["RequestReceived"], rules=rules)


def egress(protocol: str, socket: str) -> str:
    """Traffic to kubelets, webhooks' Services and pods goes through the proxy behind `socket`."""
    connection = {"proxyProtocol": protocol, "transport": {"uds": {"udsName": socket}}}
    selections = [{"name": "cluster", "connection": connection}]
    return _document("apiserver.k8s.io/v1beta1", "EgressSelectorConfiguration", egressSelections=selections)


def _issuer(oidc: Oidc) -> Object:
    issuer = {"url": oidc.issuer_url, "audiences": [oidc.client_id]}
    if oidc.ca:
        issuer["certificateAuthority"] = clean_bundle(oidc.ca, "spec.oidc.ca")
    claims = {"username": {"claim": oidc.username_claim, "prefix": oidc.username_prefix}}
    if oidc.groups_claim:
        claims["groups"] = {"claim": oidc.groups_claim, "prefix": oidc.groups_prefix}
    return {"issuer": issuer, "claimMappings": claims, "userValidationRules": _NO_SYSTEM_NAMES}


def _document(api_version: str, kind: str, **fields: object) -> str:
    return json.dumps({"apiVersion": api_version, "kind": kind, **fields}, indent=2, sort_keys=True)
