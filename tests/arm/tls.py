"""Throwaway certificates."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def certificate(name, key, signer=None, extensions=()):
    """A certificate for `key`, signed by `signer` (a certificate and its key) or by itself."""
    subject, now = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.now(UTC)
    issuer, issuer_key = (signer[0].subject, signer[1]) if signer else (subject, key)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(30)
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(issuer_key, hashes.SHA256())


def pem(certificate, key=None):
    encoding, format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(encoding, format, serialization.NoEncryption()) if key else b""
    return private + certificate.public_bytes(encoding)


def server_context(host, ca_file):
    """A context that serves the address `host`. Its new CA is written to `ca_file`."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    ca = certificate("ARM simulator CA", ca_key, extensions=[x509.BasicConstraints(True, 0), signs_certificates])
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))])
    ca_file.write_bytes(pem(ca))
    served = ca_file.with_name("server.pem")
    served.write_bytes(pem(certificate("ARM simulator", key, (ca, ca_key), [names]), key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(served)
    return context
