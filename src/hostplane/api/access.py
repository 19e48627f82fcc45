"""How a cluster is reached, who may sign in, and what is recorded of it."""

from typing import Annotated, Any, Literal

import msgspec

from hostplane.api.model import DNS_LABEL, Model, Name
from hostplane.api.overrides import Image, Labels

Host = Annotated[str, msgspec.Meta(pattern=rf"^({DNS_LABEL}(\.{DNS_LABEL})*|[0-9a-f:]+)$", max_length=253)]
Pem = Annotated[str, msgspec.Meta(max_length=256 * 1024)]
Claim = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]


class Gateway(Model, frozen=True):
    name: Name
    """The Gateway, which needs a TLS listener in Passthrough mode."""
    namespace: Name
    """Its namespace."""
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 443
    """The listener's port."""


class Expose(Model, frozen=True):
    type: Literal["NodePort", "LoadBalancer", "ClusterIP", "Gateway"] = "NodePort"
    """How users and workers reach the API server."""
    hostname: Host | None = None
    """The name or address in kubeconfigs, if not the node's or load balancer's. Gateway needs one."""
    gateway: Gateway | None = None
    """For the type Gateway: where the TLSRoute attaches."""
    annotations: Labels = {}
    """Annotations of the Service, such as one that asks for an internal load balancer."""


class Tunnel(Model, frozen=True):
    enabled: bool | None = None
    """Whether the API server reaches kubelets and webhooks through Konnectivity. By default it does on Azure."""
    agent_image: Image | None = None
    """Another image for the agent on each node."""


class Oidc(Model, frozen=True):
    issuer_url: Annotated[str, msgspec.Meta(pattern=r"^https://[^?#\s]+$", max_length=512)] = msgspec.field(
        name="issuerURL"
    )
    """The issuer, exactly as its tokens name it."""
    client_id: Claim = msgspec.field(name="clientID")
    """The audience that tokens must have."""
    ca: Pem | None = None
    """PEM certificates that the issuer is verified with, in place of the system's."""
    username_claim: Claim = "sub"
    """The claim that names the user."""
    username_prefix: str = "oidc:"
    """Put before user names, so that the issuer cannot name a system user."""
    groups_claim: Claim | None = None
    """The claim that lists the user's groups."""
    groups_prefix: str = "oidc:"
    """Put before group names, so that the issuer cannot name a system group."""


class Audit(Model, frozen=True):
    level: Literal["Metadata", "Request", "RequestResponse"] = "Metadata"
    """How much is logged of each request from outside the control plane. Secrets and tokens stay at Metadata."""
    rules: Annotated[tuple[dict[str, Any], ...], msgspec.Meta(max_length=128)] = ()
    """Rules of an audit.k8s.io/v1 Policy, tried before the level applies."""
