"""The webhook's TLS certificates.

Replicas share an authority, in a Secret, and each signs a certificate of its own with that. So renewing a
certificate changes nothing that the API server trusts. An authority's successor is trusted for months before
it signs anything.
"""

import base64
import ipaddress
import ssl
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from ebbtide.kube import Client
from ebbtide.kube.tls import load_certificate
from ebbtide.model.errors import ClusterError, tolerating
from ebbtide.model.objects import Obj, table
from ebbtide.model.resources import SECRETS
from ebbtide.plan.holding.holds import OWN_LABEL
from ebbtide.protect.events import NAME

_AUTHORITY_LASTS, _SUCCEEDED_BEFORE = timedelta(days=3650), timedelta(days=365)
_CERTIFICATE_LASTS = timedelta(days=90)
_CLOCK_SKEW = timedelta(hours=1)


class Authority(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def ends(self) -> datetime:
        return self.certificate.not_valid_after_utc


def renewed(authorities: list[Authority], now: datetime) -> list[Authority]:
    """Oldest first: those that have not ended, and a new one if the last is near its end."""
    valid = sorted((each for each in authorities if now < each.ends), key=lambda each: each.ends)
    if valid and now + _SUCCEEDED_BEFORE < valid[-1].ends:
        return valid
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"{NAME} authority {now:%Y-%m-%d}")
    builder = _builder(name, name, key, now, _AUTHORITY_LASTS)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    return [*valid, Authority(builder.sign(key, hashes.SHA256()), key)]


def bundle(authorities: list[Authority]) -> str:
    return base64.b64encode(
        b"".join(each.certificate.public_bytes(Encoding.PEM) for each in authorities)
    ).decode()


def serve_with(context: ssl.SSLContext, authorities: list[Authority], host: str, now: datetime) -> None:
    """Give the context a new certificate, from the oldest authority that outlasts it."""
    authority = next(each for each in authorities if now + _CERTIFICATE_LASTS < each.ends)
    try:
        alias: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        alias = x509.DNSName(host)
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _builder(_name(NAME), authority.certificate.subject, key, now, _CERTIFICATE_LASTS)
    builder = builder.add_extension(x509.SubjectAlternativeName([alias]), critical=False)
    load_certificate(
        context, builder.sign(authority.key, hashes.SHA256()).public_bytes(Encoding.PEM), _pem(key)
    )


async def shared_authorities(client: Client, namespace: str, now: datetime) -> list[Authority]:
    """Those in the Secret, renewed if need be. Of replicas that write it at once, one wins."""
    while True:
        secret = await client.get(SECRETS, namespace, NAME)
        metadata = {"name": NAME, "namespace": namespace, "labels": dict([OWN_LABEL])}
        # RBAC can limit an apply to one name, but not a create. With no data, it overwrites nothing.
        empty = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        secret = secret or await client.apply(SECRETS, empty, manager=NAME)
        if OWN_LABEL not in table(secret, "metadata.labels").items():
            raise ClusterError(
                f"Secret/{namespace}/{NAME} is something else's; choose another namespace with -n"
            )
        stored = _decoded(secret)
        if (wanted := renewed(stored, now)) == stored:
            return stored
        with tolerating(409):
            await client.replace(SECRETS, secret | {"data": _encoded(wanted)}, manager=NAME)


def _encoded(authorities: list[Authority]) -> dict[str, str]:
    pems = (each.certificate.public_bytes(Encoding.PEM) + _pem(each.key) for each in authorities)
    return {f"authority-{number}.pem": base64.b64encode(pem).decode() for number, pem in enumerate(pems)}


def _decoded(secret: Obj) -> list[Authority]:
    """What cannot be read is replaced, as if it were missing."""
    found = []
    for _, value in sorted(table(secret, "data").items()):
        with suppress(ValueError, TypeError):
            pem = base64.b64decode(value)
            if isinstance(key := load_pem_private_key(pem, None), ec.EllipticCurvePrivateKey):
                found.append(Authority(x509.load_pem_x509_certificate(pem), key))
    return found


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, lasts: timedelta
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lasts)
    )


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common)])


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
