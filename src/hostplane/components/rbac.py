"""Short ways to write roles and their bindings. With a namespace they hold in it alone."""

from hostplane.kube import kinds
from hostplane.kube.kinds import Object

_GROUP = "rbac.authorization.k8s.io"


def user(name: str) -> Object:
    return {"apiGroup": _GROUP, "kind": "User", "name": name}


def group(name: str) -> Object:
    return {"apiGroup": _GROUP, "kind": "Group", "name": name}


def service_account(name: str, namespace: str = "kube-system") -> Object:
    return {"kind": "ServiceAccount", "name": name, "namespace": namespace}


def allow(verbs: str, resources: str, api_group: str = "", *, names: str = "") -> Object:
    """A rule. Verbs, resources and names are separated by spaces."""
    rule = {"apiGroups": [api_group], "resources": resources.split(), "verbs": verbs.split()}
    return rule | ({"resourceNames": names.split()} if names else {})


def bind(name: str, role: str, *subjects: Object, namespace: str = "") -> Object:
    role_ref = {"apiGroup": _GROUP, "kind": "Role" if namespace else "ClusterRole", "name": role}
    kind = kinds.ROLE_BINDING if namespace else kinds.CLUSTER_ROLE_BINDING
    return kind.new(name, namespace, roleRef=role_ref, subjects=list(subjects))


def grant(name: str, rules: list[Object], *subjects: Object, namespace: str = "") -> list[Object]:
    """A role, and a binding of the same name."""
    role = (kinds.ROLE if namespace else kinds.CLUSTER_ROLE).new(name, namespace, rules=rules)
    return [role, bind(name, name, *subjects, namespace=namespace)]
