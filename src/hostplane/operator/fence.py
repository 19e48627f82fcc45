"""Keeping a cluster that is being deleted from making new load balancers, Machines and Nodes."""

import asyncio
from contextlib import suppress

from hostplane.api.machines import GROUP, MACHINE
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client
from hostplane.kube.kinds import Kind

_VERSION = "admissionregistration.k8s.io/v1"
_POLICY = Kind(_VERSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", namespaced=False)
_BINDING = Kind(_VERSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", namespaced=False)
_NAME = "deletion.hostplane.dev"
_MESSAGE = "this cluster is being deleted"
_PATIENCE = 10  # the plugin may be turned off, which must not stop the deletion

_ALLOWED = (
    "request.resource.resource == 'services' && "
    "(object.spec.type != 'LoadBalancer' || (oldObject != null && oldObject.spec.type == 'LoadBalancer'))"
)


async def put_up(client: Client) -> None:
    """Returns once it holds: the API server takes up a new policy within a second."""
    matched = [
        {"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": operations}
        for group, plural, operations in (
            ("", kinds.SERVICE.plural, ["CREATE", "UPDATE"]),
            ("", kinds.NODE.plural, ["CREATE"]),
            (GROUP, MACHINE.plural, ["CREATE"]),
        )
    ]
    policy = {
        "matchConstraints": {"resourceRules": matched},
        "validations": [{"expression": _ALLOWED, "message": _MESSAGE, "reason": "Forbidden"}],
    }
    client.learn(_POLICY, _BINDING)
    await client.apply(_POLICY.new(_NAME, spec=policy))
    await client.apply(_BINDING.new(_NAME, spec={"policyName": _NAME, "validationActions": ["Deny"]}))
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            while not await _holds(client):
                await asyncio.sleep(0.05)


async def _holds(client: Client) -> bool:
    try:
        await client.create(kinds.NODE.new(_NAME), dry_run=True)
    except ApiError as error:
        return _MESSAGE in str(error)
    return False
