"""Certificate requests, as a kubelet makes them."""

import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding


def serving_request(node, hosts, organisation="system:nodes"):
    """A host is an IPv4 address, a name, or a ready-made GeneralName."""
    subject = x509.Name.from_rfc4514_string(f"CN=system:node:{node},O={organisation}")
    builder = x509.CertificateSigningRequestBuilder().subject_name(subject)
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_general_name, hosts)), critical=False)
    return builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(Encoding.PEM)


def _general_name(host):
    if not isinstance(host, str):
        return host
    return x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
