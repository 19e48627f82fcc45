"""An Azure Machine's cloudProviderSpec, with the fields of Kubermatic's machine-controller."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from hostplane.api.model import Model, read
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.client import ApiError, Client
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, decode_secret, dig

PATH = "cloudProviderSpec"
DEFAULT_SIZE = "Standard_D2s_v5"


class ImageReference(Model, frozen=True):
    publisher: str
    offer: str
    sku: str
    version: str = "latest"


class ImagePlan(Model, frozen=True):
    name: str
    publisher: str
    product: str


class SecurityProfile(Model, frozen=True):
    security_type: Literal["TrustedLaunch", "Standard"]
    secure_boot_enabled: bool | None = None
    v_tpm_enabled: bool | None = None


class Spec(Model, frozen=True):
    """With references replaced by their values. What is empty comes from the cluster's platform."""

    subscription_id: str = field(name="subscriptionID", default="")
    tenant_id: str = field(name="tenantID", default="")
    client_id: str = field(name="clientID", default="")
    client_secret: str = ""

    location: str = ""
    resource_group: str = ""
    vnet_resource_group: str = ""
    vnet_name: str = ""
    subnet_name: str = ""
    security_group_name: str = ""
    route_table_name: str = ""  # unused: the subnet has the table
    load_balancer_sku: str = ""  # unused: always Standard
    assign_public_ip: bool = field(name="assignPublicIP", default=False)
    public_ip_sku: str = field(name="publicIPSKU", default="Standard")
    enable_accelerated_networking: bool = False

    vm_size: str = DEFAULT_SIZE
    zones: Annotated[tuple[str, ...], Meta(max_length=8)] = ()
    availability_set: str = ""
    assign_availability_set: bool = True
    enable_boot_diagnostics: bool = False
    security_profile: SecurityProfile | None = None
    tags: Annotated[dict[str, Annotated[str, Meta(max_length=256)]], Meta(max_length=48)] = {}  # two more are ours

    image_id: str = field(name="imageID", default="")
    image_reference: ImageReference | None = None
    image_plan: ImagePlan | None = None
    os_disk_size: Annotated[int, Meta(ge=0, le=4095)] = 0
    os_disk_sku: Literal["Standard_LRS", "StandardSSD_LRS", "Premium_LRS"] | None = field(
        name="osDiskSKU", default=None
    )
    data_disk_size: Annotated[int, Meta(ge=0, le=65536)] = 0
    data_disk_sku: Literal["Standard_LRS", "StandardSSD_LRS", "Premium_LRS", "UltraSSD_LRS"] | None = field(
        name="dataDiskSKU", default=None
    )

    def __repr__(self) -> str:
        return f"Spec({self.vm_size})"


class _Selector(Model, frozen=True):
    namespace: Annotated[str, Meta(pattern="^[a-z0-9]")]
    name: Annotated[str, Meta(pattern="^[a-z0-9]")]
    key: str


class _Source(Model, frozen=True):
    value: str | bool = ""
    secret_key_ref: _Selector | None = None
    config_map_key_ref: _Selector | None = None


CREDENTIALS = ("tenantID", "clientID", "clientSecret")
_REFERABLE = (
    *CREDENTIALS,
    "subscriptionID",
    "location",
    "resourceGroup",
    "vnetResourceGroup",
    "vnetName",
    "subnetName",
    "securityGroupName",
    "routeTableName",
    "loadBalancerSku",
    "assignPublicIP",
    "vmSize",
    "availabilitySet",
    "imageID",
)
_NAME = re.compile(r"[-\w.():/ ]{0,2048}")


class Resolver:
    """For one call. Whoever may write a Machine must not learn a Secret's content from an error."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._secrets: set[str] = set()
        self._read: dict[str, Object] = {}

    async def resolve(self, given: Mapping[str, Any]) -> Spec:
        values = dict(given)
        for key in _REFERABLE:
            if isinstance(values.get(key), dict):
                values[key] = await self._value(read(values[key], _Source, f"{PATH}.{key}"), f"{PATH}.{key}")
            if key != "clientSecret" and isinstance(values.get(key), str) and not _NAME.fullmatch(values[key]):
                raise InputError(f"{PATH}.{key} has characters that no name in Azure has")
        if isinstance(public := values.get("assignPublicIP"), str):
            values["assignPublicIP"] = {"true": True, "false": False}.get(public.lower(), public)
        spec = read({key: value for key, value in values.items() if value != ""}, Spec, PATH)
        self._secrets.add(spec.client_secret)
        return spec

    def hide(self, error: Exception) -> str:
        secrets = "|".join(map(re.escape, sorted(filter(None, self._secrets), key=len, reverse=True)))
        return re.sub(secrets, "<hidden>", str(error), flags=re.IGNORECASE) if secrets else str(error)

    async def _value(self, source: _Source, path: str) -> str | bool:
        if (selector := source.secret_key_ref or source.config_map_key_ref) is None:
            return source.value
        kind = kinds.SECRET if source.secret_key_ref else kinds.CONFIG_MAP
        name = f"{kind.name} {Key(selector.namespace, selector.name)}"
        title = f"{path}: the {name}"
        try:
            # Once, which also keeps a clientID from meeting the clientSecret of its successor.
            held = self._read.get(name) or await self._client.get(kind, selector.name, selector.namespace)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            raise InputError(f"{title} cannot be read: {error}") from None
        self._read[name] = held
        if selector.key not in dig(held, "data", default={}):
            raise InputError(f"{title} has no key {selector.key}")
        if kind is kinds.CONFIG_MAP:
            return str(held["data"][selector.key]).strip()
        self._secrets.add(value := decode_secret(held)[selector.key].decode("utf-8-sig", "replace").strip())
        return value
