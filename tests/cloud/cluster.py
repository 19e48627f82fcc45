"""An API server with both IP families and nothing that would act on Nodes or Services."""

import msgspec

from hostplane.api.cluster import Spec
from hostplane.testing.throwaway import throwaway

_NETWORKING = {"podCIDRs": ["10.244.0.0/16", "fd00:244::/56"], "serviceCIDRs": ["10.96.0.0/16", "fd00:96::/108"]}


def dual_stack_cluster():
    spec = msgspec.convert({"networking": _NETWORKING}, Spec)
    return throwaway(spec, without=("kube-controller-manager", "kube-scheduler"))
