"""As much of Gateway API as hostplane's tests need."""

from hostplane.kube import kinds, waiting
from hostplane.kube.objects import is_true
from hostplane.runtimes.pods import gateway

TLS_ROUTE = gateway.KINDS[-1]


async def install(kube):
    group, _, version = TLS_ROUTE.api_version.partition("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    crd = kinds.CRD.new(
        f"tlsroutes.{group}",
        metadata={"annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
        spec={
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": TLS_ROUTE.name, "plural": TLS_ROUTE.plural},
            "versions": [served],
        },
    )
    await kube.apply(crd)
    await waiting.until(kube, kinds.CRD, crd["metadata"]["name"], holds=lambda live: is_true(live, "Established"))
    kube.learn(TLS_ROUTE)


def answer(accepted, message=""):
    """The patch with which a Gateway's controller takes or refuses a route."""
    verdict = {"type": "Accepted", "status": str(accepted), "reason": "Any", "message": message}
    return {"status": {"parents": [{"conditions": [verdict]}]}}
