"""What a source's keys become in the cluster that receives them. It all happens before any API server reads them."""

import json
import uuid
from base64 import b64decode

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from hostplane.components import apiserver_config
from hostplane.components.apiserver import ENCRYPTION_KEY
from hostplane.errors import InputError
from hostplane.operator.data import protobuf
from hostplane.operator.data.archive import PREFIX, Entry
from hostplane.pki.keyring import Keyring


def _keys(*prefixes: str) -> tuple[bytes, ...]:
    return tuple(PREFIX + each.encode() for each in prefixes)


# The new control plane would wait for these to expire.
_OF_THE_CONTROL_PLANE = _keys(
    "leases/kube-system/apiserver-",
    "leases/kube-system/kube-controller-manager",
    "leases/kube-system/kube-scheduler",
    "leases/kube-system/cloud-controller-manager",
    "leases/kube-system/machine-controller",
)
_TIES = _keys(
    "minions/",
    "csinodes/",
    "leases/kube-node-lease/",
    "certificatesigningrequests/",
    "volumeattachments/",
    "snapshot.storage.k8s.io/volumesnapshotcontents/",
    "cluster.k8s.io/",
    "mutatingwebhookconfigurations/machine-controller.kubermatic.io",
)
_EXACT_TIES = _keys(
    "endpointslices/default/kubernetes",
    "configmaps/kube-public/cluster-info",
    "configmaps/kube-system/azure-routes",
    "configmaps/kube-system/extension-apiserver-authentication",  # an API server adds its CA, and removes none
)
_SECRETS, _SERVICES, _VOLUMES = _keys("secrets/", "services/specs/", "persistentvolumes/")
_VALIDATING, _MUTATING = _keys("validatingwebhookconfigurations/", "mutatingwebhookconfigurations/")
_TOKEN_TYPES = (b"bootstrap.kubernetes.io/token", b"kubernetes.io/service-account-token")
_CLOUD_FINALIZER = b"service.kubernetes.io/load-balancer-cleanup"
_CLOUD_JOURNAL = b"hostplane.dev/public-ips"

# Field numbers, from generated.proto of k8s.io/api and k8s.io/apimachinery.
_METADATA, _SPEC, _STATUS, _SECRET_TYPE = 1, 2, 3, 3
_UID, _ANNOTATIONS, _FINALIZERS, _MAP_KEY = 5, 12, 14, 1
_VOLUME_SOURCE, _HOST_PATH, _LOCAL = 2, 3, 20
_WEBHOOKS, _VALIDATING_CONDITIONS, _MUTATING_CONDITIONS, _NAME, _EXPRESSION = 2, 11, 12, 1, 2


class Adapter:
    """Secrets get the receiver's key, so it never holds the source's."""

    def __init__(self, source: Keyring, receiver: Keyring, *, detach: bool) -> None:
        self._openers, self._detach = _boxes(source), detach
        self._mark, self._sealer = next(iter(_boxes(receiver).items()))

    def adapt(self, entry: Entry) -> Entry | None:
        try:
            value = self._value(entry.key, entry.value)
        except (ValueError, CryptoError) as error:
            raise InputError(
                f"the backup's {entry.key[:300].decode(errors='replace')!r} is unreadable: {error}"
            ) from None
        return None if value is None else Entry(entry.key, value, entry.ttl)

    def _value(self, key: bytes, value: bytes) -> bytes | None:
        if key.startswith(_OF_THE_CONTROL_PLANE):
            return None
        if key.startswith(_SECRETS):
            return self._secret(value)
        if not self._detach:
            return value
        if key.startswith(_TIES) or key in _EXACT_TIES or (key.startswith(_VOLUMES) and _is_remote(value)):
            return None
        if key.startswith((_VALIDATING, _MUTATING)):
            conditions = _VALIDATING_CONDITIONS if key.startswith(_VALIDATING) else _MUTATING_CONDITIONS
            return protobuf.edit_stored(value, lambda webhooks: _sparing_the_operator(webhooks, conditions))
        return protobuf.edit_stored(value, _without_load_balancer) if key.startswith(_SERVICES) else value

    def _secret(self, sealed: bytes) -> bytes | None:
        if (mark := next((each for each in self._openers if sealed.startswith(each)), None)) is None:
            raise ValueError("none of the backup's keys opens it")
        plain = self._openers[mark].decrypt(sealed[len(mark) :])
        if self._detach and protobuf.find(protobuf.unwrap(plain), _SECRET_TYPE) in _TOKEN_TYPES:
            return None
        return self._mark + self._sealer.encrypt(plain)


def _boxes(keys: Keyring) -> dict[bytes, SecretBox]:
    """By the mark that the API server puts before what it encrypts with each."""
    config = json.loads(apiserver_config.encryption(keys.symmetric(ENCRYPTION_KEY)))
    named = config["resources"][0]["providers"][0]["secretbox"]["keys"]
    return {f"k8s:enc:secretbox:v1:{each['name']}:".encode(): SecretBox(b64decode(each["secret"])) for each in named}


def _is_remote(volume: bytes) -> bool:
    """A driver in the copy could mount or delete the source's disk."""
    source = protobuf.find(protobuf.unwrap(volume), _SPEC, _VOLUME_SOURCE)
    return any(field.number not in (_HOST_PATH, _LOCAL) for field in protobuf.fields(source))


def _sparing_the_operator(configuration: bytes, conditions: int) -> bytes:
    """A copy has no worker to run a webhook, and can get none until the operator has published how to join."""
    name, test = b"hostplane.dev/not-the-operator", f"request.userInfo.username != '{apiserver_config.OPERATOR_USER}'"
    condition = protobuf.encode(conditions, protobuf.encode(_NAME, name) + protobuf.encode(_EXPRESSION, test.encode()))
    return b"".join(
        protobuf.encode(_WEBHOOKS, protobuf.without(field.content, lambda each: each.encoded == condition) + condition)
        if field.number == _WEBHOOKS
        else field.encoded
        for field in protobuf.fields(configuration)
    )


def _without_load_balancer(service: bytes) -> bytes:
    """Clouds name a load balancer after its Service's uid, and any Service may get one later."""

    def of_the_cloud(field: protobuf.Field) -> bool:
        if field.number == _ANNOTATIONS:
            return protobuf.find(field.content, _MAP_KEY) == _CLOUD_JOURNAL
        return (field.number, field.content) == (_FINALIZERS, _CLOUD_FINALIZER)

    metadata = protobuf.without(protobuf.find(service, _METADATA), of_the_cloud)
    metadata = protobuf.replace(metadata, _UID, str(uuid.uuid4()).encode())
    return protobuf.replace(protobuf.replace(service, _METADATA, metadata), _STATUS, b"")
