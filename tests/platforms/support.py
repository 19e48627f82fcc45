"""An azure platform that leads to the simulator, and clusters rendered without running."""

from hostplane.api.cluster import spec_of
from hostplane.components import plan
from hostplane.components.component import Cluster
from hostplane.components.site import Address, Site
from hostplane.kube import kinds
from hostplane.operator import admission
from tests.arm import estate, login
from tests.arm.simulator import GROUP, SUBSCRIPTION

INFRA_ID = "infra-1"
CREDENTIALS = {
    "AZURE_TENANT_ID": "adfs",
    "AZURE_CLIENT_ID": login.CLIENT_ID,
    "AZURE_CLIENT_SECRET": login.CLIENT_SECRET,
}
NETWORK_KINDS = ("virtualnetworks", "networksecuritygroups", "routetables")


def azure(arm, **changes):
    """`spec.platform.azure` for `network(arm)`. None removes a field."""
    platform = {
        "subscriptionID": SUBSCRIPTION,
        "resourceGroup": GROUP,
        "location": arm.location,
        "vnetID": arm.id(f"{estate.NETWORK}/virtualNetworks", "vnet"),
        "subnetID": estate.subnet_id(arm),
        "securityGroupID": arm.id(f"{estate.NETWORK}/networkSecurityGroups", "nsg"),
        "routeTableID": arm.id(f"{estate.NETWORK}/routeTables", "rt"),
        "credentials": {"name": "azure"},
    }
    if arm.port:
        platform |= {"resourceManagerEndpoint": arm.url, "resourceManagerCA": arm.ca_file.read_text()}
    return {key: value for key, value in (platform | changes).items() if value is not None}


def credentials(namespace="default", **changes):
    return kinds.SECRET.new("azure", namespace, stringData=CREDENTIALS | changes)


def network(arm, **options):
    """As a user prepares it: the nodes' subnet has the route table."""
    estate.network(arm, **options)
    change_subnet(arm, routeTable={"id": azure(arm)["routeTableID"]})


def change_subnet(arm, **properties):
    subnet = arm.get(estate.subnet_id(arm))
    arm.seed(subnet | {"properties": subnet["properties"] | properties})


def made(arm):
    """All that is in Azure beyond what `network` put there, as `type/name`."""
    found = ["/".join(each["id"].split("/")[-2:]) for each in arm.all()]
    parts = [("routeTables", "routes"), ("networkSecurityGroups", "securityRules")]
    inner = [
        f"{key}/{part['name']}" for kind, key in parts for each in arm.all(kind) for part in each["properties"][key]
    ]
    return [each for each in found if not each.lower().startswith(NETWORK_KINDS)] + inner


def cluster(inputs=None, **spec):
    """Checked, and ready to be rendered."""
    record = admission.accept(None, spec_of({"spec": spec}), INFRA_ID)
    record.inputs = {"Secret/azure": CREDENTIALS} if inputs is None else inputs
    plan.check(record)
    api = Address("api.example.com", 6443)
    places = {"host_template": "{name}", "files_template": "/files/{name}", "data_template": "/data/{name}"}
    common = {"bind": "0.0.0.0", "etcd_version": "3.5.16", "member": "etcd-0", "users": api, "nodes": api}
    return Cluster(record, Site(plan.ports_of(record.spec), **places, **common))
