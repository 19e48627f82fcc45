"""TLS contexts from PEM text."""

import os
import ssl


def client_context(ca: str, certificate: str = "", key: str = "") -> ssl.SSLContext:
    """Trusts `ca` alone, or the system's authorities if it is empty."""
    context = ssl.create_default_context(cadata=ca or None)
    # As Go does: the strict mode that Python 3.13 turns on refuses the certificates of many clusters.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    if certificate:
        load_identity(context, certificate, key)
    return context


def load_identity(context: ssl.SSLContext, certificate: str, key: str) -> None:
    # The ssl module only reads keys from a path; this one is never on a disk.
    with os.fdopen(os.memfd_create("identity"), "w") as file:
        file.write(f"{certificate}\n{key}")
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
