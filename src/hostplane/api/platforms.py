"""Where a cluster's workers and load balancers come from."""

from typing import Annotated, Literal

import msgspec

from hostplane.api.model import Model, Name, Reference, rule, rules

Text = Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
_FIXED = rules(rule("self == oldSelf", "cannot change, which would orphan the cluster's machines and load balancers"))


class Azure(Model, frozen=True):
    subscription_id: Annotated[Text, _FIXED] = msgspec.field(name="subscriptionID")
    """The subscription that holds the resource group and the network. It cannot change."""
    resource_group: Annotated[Text, _FIXED]
    """Where VMs, load balancers and public IPs are made. It cannot change."""
    location: Annotated[Text, _FIXED]
    """The region, such as westeurope. It cannot change."""
    vnet_id: Text = msgspec.field(name="vnetID")
    """The resource id of the workers' virtual network."""
    subnet_id: Text = msgspec.field(name="subnetID")
    """The resource id of the workers' subnet."""
    security_group_id: Text = msgspec.field(name="securityGroupID")
    """The resource id of the security group in which Services' ports are opened."""
    credentials: Reference
    """A Secret with the keys AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."""
    route_table_id: Text | None = msgspec.field(name="routeTableID", default=None)
    """The resource id of the subnet's route table, which gets a route to each node's pods.

    Machines need it, unless addons.podNetwork is off.
    """
    cloud: Literal["AzurePublicCloud", "AzureUSGovernmentCloud", "AzureChinaCloud", "AzureStackCloud"] = (
        "AzurePublicCloud"
    )
    """Which Azure this is."""
    resource_manager_endpoint: Annotated[str, msgspec.Meta(pattern="^https://", max_length=256)] | None = None
    """The address of Azure Resource Manager, where it is not the cloud's usual one."""
    resource_manager_ca: Annotated[str, msgspec.Meta(max_length=65536)] | None = msgspec.field(
        name="resourceManagerCA", default=None
    )
    """PEM certificates that resourceManagerEndpoint is verified with, in place of the system's."""


class Local(Model, frozen=True):
    """Workers are real kubelets in namespaces of this machine. Needs root and the process runtime."""


class External(Model, frozen=True):
    provider: Annotated[Name, _FIXED]
    """The value of --cloud-provider, such as aws. It cannot change."""
    image: Text
    """The vendor's cloud-controller-manager image."""
    command: Text | None = None
    """The program to run, if it is not the image's entry point."""
    config: Reference | None = None
    """A ConfigMap whose key cloud.conf becomes --cloud-config."""
    credentials: Reference | None = None
    """A Secret that is mounted beside the config. For aws, its key credentials becomes AWS_SHARED_CREDENTIALS_FILE."""


class Platform(Model, frozen=True):
    azure: Azure | None = None
    """Load balancers, routes and machines on Azure."""
    local: Local | None = None
    """Real kubelets on this machine. Their privileged pods are root on it."""
    external: External | None = None
    """Any vendor's cloud-controller-manager."""

    def chosen(self) -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name) is not None]

    @property
    def has_machines(self) -> bool:
        return self.azure is not None or self.local is not None

    @property
    def has_cloud(self) -> bool:
        return self.azure is not None or self.external is not None


PLATFORM_RULES = rules(
    rule(
        "[has(self.azure), has(self.local), has(self.external)].filter(set, set).size() <= 1",
        "choose at most one of azure, local and external",
    ),
    rule(
        " && ".join(f"(has(self.{name}) || !has(oldSelf.{name}))" for name in Platform.__struct_fields__),
        "a platform cannot be removed or swapped, which would orphan its machines and load balancers",
    ),
)
