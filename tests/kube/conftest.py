import secrets

import pytest

from hostplane.kube import kinds


@pytest.fixture
async def namespace(api):
    name = f"test-{secrets.token_hex(4)}"
    await api.create(kinds.NAMESPACE.new(name))
    return name


@pytest.fixture
async def token(api, namespace):
    """`await token()` makes an administrator's ServiceAccount anew, which voids its earlier tokens."""
    subject = {"kind": "ServiceAccount", "name": "robot", "namespace": namespace}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    await api.create(kinds.CLUSTER_ROLE_BINDING.new(namespace, roleRef=role, subjects=[subject]))

    async def issue():
        await api.delete(kinds.SERVICE_ACCOUNT, "robot", namespace)
        await api.create(kinds.SERVICE_ACCOUNT.new("robot", namespace))
        path = kinds.SERVICE_ACCOUNT.path("robot", namespace, "token")
        return (await api.request("POST", path, {"spec": {}}))["status"]["token"]

    return issue
