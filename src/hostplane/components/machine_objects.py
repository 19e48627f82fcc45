"""What the machine controller needs inside its cluster: its kinds, its webhooks and its rights."""

from base64 import b64encode
from functools import cache

from hostplane.api import crds, machine_sets, machines
from hostplane.components import rbac
from hostplane.components.machine_settings import BOOTSTRAP_GROUP, KUBELET_SERVING, TOKEN_NAMESPACE, WEBHOOKS
from hostplane.components.rbac import allow
from hostplane.kube import kinds
from hostplane.kube.kinds import Kind, Object

USER = "machine-controller"

_ROLE = "system:kubermatic-machine-controller"
_READ = "get list watch"
_CERTIFICATES = "certificates.k8s.io"


@cache
def definitions() -> list[Object]:
    # A group under k8s.io is refused without this.
    marks = {"api-approved.kubernetes.io": "unapproved, legacy API"}
    return [
        crds.definition(machines.RESOURCE, annotations=marks),
        crds.definition(machine_sets.SET_RESOURCE, scale=True, annotations=marks),
        crds.definition(machine_sets.DEPLOYMENT_RESOURCE, scale=True, annotations=marks),
    ]


def webhooks(url: str, ca: str) -> Object:
    hooks = [_webhook(kind, url, ca) for kind in (machines.MACHINE_DEPLOYMENT, machines.MACHINE)]
    return kinds.MUTATING_WEBHOOKS.new(WEBHOOKS, webhooks=hooks)


def _webhook(kind: Kind, url: str, ca: str) -> Object:
    group, version = kind.api_version.split("/")
    # So labels, annotations and finalizers can change even while the controller is down.
    spec_changes = f"request.userInfo.username != '{USER}' && object.?spec != oldObject.?spec"
    return {
        "name": f"{WEBHOOKS}-{kind.plural}",
        "clientConfig": {"url": f"{url}/{kind.plural}", "caBundle": b64encode(ca.encode()).decode()},
        "rules": [
            {
                "apiGroups": [group],
                "apiVersions": [version],
                "resources": [kind.plural],
                "operations": ["CREATE", "UPDATE"],
            }
        ],
        "matchConditions": [{"name": "new-spec", "expression": f"request.operation == 'CREATE' || ({spec_changes})"}],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 25,  # a provider may ask its cloud
    }


def rights() -> list[Object]:
    user, bootstrappers = rbac.user(USER), rbac.group(BOOTSTRAP_GROUP)
    everywhere = [
        allow(f"{_READ} patch delete", "nodes"),
        allow("list delete", "pods"),
        allow("create", "pods/eviction"),
        allow("list", "poddisruptionbudgets", "policy"),
        allow("create patch", "events"),
        allow("get", "secrets configmaps"),  # those that a cloudProviderSpec refers to
        allow("*", " ".join(_with_subresources("machines", "machinesets", "machinedeployments")), machines.GROUP),
        allow(_READ, "certificatesigningrequests", _CERTIFICATES),
        allow("update", "certificatesigningrequests/approval", _CERTIFICATES),
        allow("approve", "signers", _CERTIFICATES, names=KUBELET_SERVING),
    ]
    by_namespace = {
        TOKEN_NAMESPACE: [
            allow("list watch create update delete", "secrets"),
            allow("create", "leases", "coordination.k8s.io"),
            allow("get update", "leases", "coordination.k8s.io", names=USER),
        ],
        "kube-public": [allow(_READ, "configmaps")],
        "default": [allow(_READ, "endpoints"), allow(_READ, "endpointslices", "discovery.k8s.io")],
    }
    objects = [
        kinds.CLUSTER_ROLE.new(_ROLE, rules=everywhere),
        rbac.bind(f"{_ROLE}:controller", _ROLE, user),
        rbac.bind(f"{_ROLE}:kubelet-bootstrap", "system:node-bootstrapper", bootstrappers),
        rbac.bind(
            f"{_ROLE}:node-signer", f"system:{_CERTIFICATES}:certificatesigningrequests:nodeclient", bootstrappers
        ),
        *(each for place, rules in by_namespace.items() for each in rbac.grant(USER, rules, user, namespace=place)),
    ]
    return [each | {"metadata": each["metadata"] | {"labels": {"app": USER}}} for each in objects]


def _with_subresources(*plurals: str) -> list[str]:
    return [f"{plural}{part}" for plural in plurals for part in ("", "/status", "/finalizers")]
