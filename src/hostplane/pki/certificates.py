"""Making and reading X.509 certificates. Keys are ECDSA P-256, which is 250 times quicker to make than RSA."""

import hashlib
import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hostplane.errors import InputError

YEAR = 365 * 24 * 3600.0
_AUTHORITY_LIFETIME = 10 * YEAR
_CLOCK_SKEW = timedelta(minutes=5)


class Pair(msgspec.Struct, frozen=True):
    """A certificate and its private key, as PEM. Times are seconds since the epoch."""

    certificate: str
    key: str
    issued: float
    expires: float

    def __repr__(self) -> str:
        return f"Pair(expires={self.expires})"


def new_authority(name: str) -> Pair:
    key, subject = ec.generate_private_key(ec.SECP256R1()), _name(name, ())
    return _sign(_authority(subject, subject), key, key, _AUTHORITY_LIFETIME)


def cross_sign(authority: Pair, signer: Pair) -> str:
    """A certificate by which those who trust only `signer` accept what `authority` issues."""
    builder = _authority(_subject(authority), _subject(signer))
    return _sign(builder, _load_key(authority.key), _load_key(signer.key), _AUTHORITY_LIFETIME).certificate


def issue(
    authority: Pair,
    user: str,
    *,
    groups: Sequence[str] = (),
    hosts: Sequence[str] = (),
    client: bool = True,
    lifetime: float = YEAR,
) -> Pair:
    """A leaf certificate. It can serve `hosts`, if any, and can authenticate as `user` if it is a `client`."""
    usages = [ExtendedKeyUsageOID.SERVER_AUTH] * bool(hosts) + [ExtendedKeyUsageOID.CLIENT_AUTH] * client
    signer = _load_key(authority.key)
    builder = (
        x509.CertificateBuilder(issuer_name=_subject(authority), subject_name=_name(user, groups))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
    )
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
    return _sign(builder, ec.generate_private_key(ec.SECP256R1()), signer, lifetime)


def new_key() -> str:
    return _dump_key(ec.generate_private_key(ec.SECP256R1()))


def public_key(key: str) -> str:
    return _load_key(key).public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def clean_bundle(pem: str, source: str) -> str:
    """The certificates in `pem`, written out afresh. Anything else in it is refused or dropped."""
    if "PRIVATE KEY" in pem:
        raise InputError(f"{source} holds a private key; give certificates only")
    try:
        bundle = x509.load_pem_x509_certificates(pem.encode())
    except (ValueError, x509.InvalidVersion):
        bundle = []
    if not bundle or len(bundle) != pem.count("-----BEGIN"):
        raise InputError(f"{source} is not a bundle of PEM certificates")
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in bundle)


def public_key_pins(pem: str) -> list[str]:
    """What `kubeadm join --discovery-token-ca-cert-hash` takes, for each certificate."""
    keys = (each.public_key() for each in x509.load_pem_x509_certificates(pem.encode()))
    encoded = (key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo) for key in keys)
    return [f"sha256:{hashlib.sha256(each).hexdigest()}" for each in encoded]


def _sign(
    builder: x509.CertificateBuilder,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    lifetime: float,
) -> Pair:
    now = datetime.now(UTC).replace(microsecond=0)
    end = now + timedelta(seconds=lifetime)
    certificate = (
        builder.public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(end)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return Pair(certificate.public_bytes(Encoding.PEM).decode(), _dump_key(key), now.timestamp(), end.timestamp())


def _authority(subject: x509.Name, issuer: x509.Name) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(issuer_name=issuer, subject_name=subject)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(_key_usage(signs_certificates=True), critical=True)
    )


def _subject(pair: Pair) -> x509.Name:
    return x509.load_pem_x509_certificate(pair.certificate.encode()).subject


def _name(common_name: str, organisations: Sequence[str]) -> x509.Name:
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, each) for each in organisations]
    return x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )


def _dump_key(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()


def _load_key(pem: str) -> ec.EllipticCurvePrivateKey:
    key = load_pem_private_key(pem.encode(), password=None)
    assert isinstance(key, ec.EllipticCurvePrivateKey), "we only make EC keys"
    return key
