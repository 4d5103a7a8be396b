"""Which generated keys and certificates belong together, and whether their live ones can stay."""

from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from itertools import combinations

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_pem_private_key

Material = x509.Certificate | PrivateKeyTypes | None


def to_renew(live: Mapping[str, str], renewed: Set[str], *, verify: bool) -> set[str]:
    """Of the fresh PEM blocks, each given with its live one or "", those whose fresh one must be used.

    A key, its certificate, their authority and all else that it signed stay or go together: an authority's
    key is seldom stored, so nothing new can be signed by the live one. With `verify`, the live ones go too
    unless they fit each other as the fresh ones do.
    """
    ours = {pem: _load(pem) for pem in live}
    theirs = {pem: _load(each) for pem, each in live.items()}
    links = [(one, other) for one, other in combinations(live, 2) if _fit(ours[one], ours[other])]
    going = {
        pem
        for pem in live
        if pem in renewed
        or not live[pem]
        or (theirs[pem] and set(_hosts(ours[pem])) - set(_hosts(theirs[pem])))
    }
    going |= {one for one, other in links if verify and not _fit(theirs[one], theirs[other])}
    while more := {pem for link in links if going.intersection(link) for pem in link} - going:
        going |= more
    return going


def _load(pem: str) -> Material:
    with suppress(ValueError):
        return x509.load_pem_x509_certificate(pem.encode())
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        # The key is only compared, and validating an RSA key takes a good part of a second.
        return load_pem_private_key(pem.encode(), None, unsafe_skip_rsa_key_validation=True)
    return None


def _fit(one: Material, other: Material) -> bool:
    """Whether the two are a key and its certificate, or a certificate and its issuer."""
    if one is None or other is None:
        return False
    with suppress(ValueError, UnsupportedAlgorithm):
        if one.public_key() == other.public_key():
            return True
    if isinstance(one, x509.Certificate) and isinstance(other, x509.Certificate):
        for signed, issuer in ((one, other), (other, one)):
            with suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
                signed.verify_directly_issued_by(issuer)
                return True
    return False


def _hosts(material: Material) -> Iterator[x509.GeneralName]:
    """A certificate that the source now wants for another host is a real change."""
    if isinstance(material, x509.Certificate):
        with suppress(ValueError, x509.ExtensionNotFound):
            yield from material.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
