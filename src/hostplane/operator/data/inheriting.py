"""What a new cluster takes from its source besides the data, and whether it may."""

import itertools
from collections.abc import Iterable

import msgspec

from hostplane.api import versions
from hostplane.api.cluster import Spec
from hostplane.components.apiserver import SERVICE_ACCOUNT_KEY
from hostplane.components.component import CLUSTER_CA, FRONT_PROXY_CA
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.errors import InputError
from hostplane.kube import kinds
from hostplane.kube.kinds import Object
from hostplane.kube.objects import decode_secret, dig, encode_secret
from hostplane.operator.data.archive import Header
from hostplane.pki import certificates
from hostplane.pki.keyring import Keyring

RECEIPT = "restored"
"""A Secret in the cluster's namespace, by which a command tells the operator that the data is in."""
_AUTHORITIES = (CLUSTER_CA, FRONT_PROXY_CA)


def first_revision(now: float) -> int:
    """Beyond any that a predecessor can have reached, as no etcd makes 100,000 revisions a second."""
    return int(now * 100_000)


def check(header: Header, spec: Spec) -> None:
    """Whether a cluster with that spec can serve the source's data."""
    theirs, ours = versions.minor(header.version), versions.minor(spec.version or header.version)
    if ours not in versions.PATCHES:
        raise InputError(f"{header.name} ran Kubernetes {theirs}; this hostplane has {', '.join(versions.PATCHES)}")
    if versions.numbers(ours)[1] - versions.numbers(theirs)[1] not in (0, 1):
        raise InputError(f"{header.name} ran Kubernetes {theirs}: its data opens in that or the next, not in {ours}")
    if spec.networking != header.spec.networking:
        ranges = msgspec.json.encode(msgspec.structs.asdict(header.spec.networking)).decode()
        raise InputError(f"spec.networking must be that of {header.name}, whose addresses are in the data: {ranges}")


def check_keys(header: Header, *, take_over: bool) -> None:
    """A file can be made by anyone, and a key that does not load would fail every later pass."""
    from hostplane.operator.data import adapting  # most operators never need libsodium

    keys = header.keys
    try:
        adapting.Adapter(keys, keys, detach=False)
        if take_over:
            authorities, signers = (
                [keys.authorities[name] for name in _AUTHORITIES],
                keys.signing_keys[SERVICE_ACCOUNT_KEY],
            )
            if not {len(signers), *map(len, authorities)} <= ({1, 2} if header.rotation else {1}):
                raise ValueError
            for pair in itertools.chain(*authorities):
                certificates.issue(pair, "check")
            for key in signers:
                certificates.public_key(key)
    except Exception:  # cryptography's errors share no base class
        raise InputError(f"the keys in the backup of {header.name} are not usable") from None


def check_gone(header: Header, resources: Iterable[Object]) -> None:
    if any(dig(each, "status", "infraID") == header.infra_id for each in resources):
        raise InputError(
            f"{header.name}, or its successor, still exists here: two clusters cannot own the same machines"
        )


def finish(record: Record, header: Header, site: Site, preferred: tuple[str, ...]) -> None:
    """Let the cluster serve the data that it has been given."""
    if record.spec.version is None:
        record.version = versions.resolve(versions.minor(header.version), "", preferred)
    elif record.upgrade:  # the spec was mended, and nothing has run that needs upgrading
        record.version, record.upgrade = record.upgrade.target, None
    if record.data.takes_over:
        record.infra_id = header.infra_id
        record.keys.drop_predecessors()  # a rotation that was asked for meanwhile starts again, from the source's keys
        record.keys.authorities |= {name: header.keys.authorities[name] for name in _AUTHORITIES}
        record.keys.signing_keys[SERVICE_ACCOUNT_KEY] = header.keys.signing_keys[SERVICE_ACCOUNT_KEY]
        record.keys.bridges = {name: each for name, each in header.keys.bridges.items() if name in _AUTHORITIES}
        record.rotation = header.rotation
        record.sleep = "drowsy"  # which brings back any machines that sleep had scaled to zero
        record.data.ports = header.ports if header.as_pods == site.private_ports else {}
    record.data.restore = "done"


def receipt(header: Header, namespace: str, *, take_over: bool) -> Object:
    keys = msgspec.structs.replace(header.keys, symmetric_keys={})
    told = msgspec.structs.replace(header, keys=keys if take_over else Keyring())
    return kinds.SECRET.new(RECEIPT, namespace, data=encode_secret({"header": msgspec.json.encode(told).decode()}))


def read_receipt(secret: Object) -> Header:
    return msgspec.json.decode(decode_secret(secret)["header"], type=Header)
