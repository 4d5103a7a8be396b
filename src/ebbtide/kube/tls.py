"""TLS settings from PEM held in memory."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from ebbtide.kube.credentials import Credentials
from ebbtide.model.errors import ClusterError


def tls_context(credentials: Credentials, certificate: bytes, key: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Like Go, trust whichever certificate is given, though it be an intermediate.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if credentials.ca:
        try:
            context.load_verify_locations(cadata=credentials.ca.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ClusterError(
                f"the certificate authority in {credentials.source} is not a PEM certificate"
            ) from None
    elif credentials.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    else:
        context.load_default_certs()
    if certificate:
        try:
            load_certificate(context, certificate, key)
        except OSError:
            raise ClusterError(
                f"the client certificate and key of {credentials.source} cannot be used; "
                "they must be PEM, unencrypted, and belong together"
            ) from None
    return context


def load_certificate(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    with _as_file(certificate) as certificate_file, _as_file(key) as key_file:
        # Without a password, OpenSSL would stop to ask for one on the terminal.
        context.load_cert_chain(certificate_file, key_file, password=b"")


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys only by path. A pipe has one, and keeps the key off the disk."""
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb", buffering=0) as stream:
            os.set_blocking(writer, False)  # What overflows the pipe fails to load, instead of hanging.
            stream.write(content)
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
