"""Renewing the webhook's certificates, judged by real TLS handshakes."""

import base64
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from ebbtide.protect.certificates import _decoded, _encoded, bundle, renewed, serve_with

NOW, DAY = datetime.now(UTC), timedelta(days=1)
HOST = "ebbtide-protect.ebbtide.svc"


def served(context, trusted, host=HOST, *, check_time=True):
    """The certificate that a client gets, if it trusts these authorities."""
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.load_verify_locations(cadata=base64.b64decode(bundle(trusted)).decode())
    client.verify_flags |= 0 if check_time else 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME.
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=host), context.wrap_bio(up, down, server_side=True)
    for end in ends * 2:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return x509.load_der_x509_certificate(ends[0].getpeercert(binary_form=True))


def serving(authorities, now, host=HOST):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serve_with(context, authorities, host, now)
    return context


@pytest.mark.parametrize("host", [HOST, "192.0.2.7", "2001:db8::7"])
def test_a_certificate_is_good_for_its_host_and_its_authority_alone(host):
    authorities = renewed([], NOW)
    context = serving(authorities, NOW, host)
    assert served(context, authorities, host).not_valid_before_utc < NOW
    with pytest.raises(ssl.SSLCertVerificationError):
        served(context, authorities, "example.com")
    with pytest.raises(ssl.SSLCertVerificationError):
        served(context, renewed([], NOW), host)


def test_a_running_listener_gets_its_new_certificate():
    authorities = renewed([], NOW - 100 * DAY)
    context = serving(authorities, NOW - 100 * DAY)
    with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
        served(context, authorities)
    assert renewed(authorities, NOW) == authorities
    serve_with(context, authorities, HOST, NOW)
    assert served(context, authorities).not_valid_after_utc > NOW + 80 * DAY


def test_over_decades_a_registration_that_is_months_old_trusts_each_certificate():
    history = [renewed([], NOW)]
    for now in (NOW + 60 * DAY * step for step in range(1, 130)):
        history.append(authorities := renewed(history[-1], now))
        certificate = served(serving(authorities, now), history[-4:][0], check_time=False)
        (issuer,) = [each for each in authorities if each.certificate.subject == certificate.issuer]
        assert certificate.not_valid_before_utc < now < certificate.not_valid_after_utc < issuer.ends
    assert {len(each) for each in history} == {1, 2}
    assert len({each.ends for authorities in history for each in authorities}) == 3


@pytest.mark.parametrize("days_left", [30, -30])
def test_one_that_was_stopped_for_years_serves_at_once(days_left):
    (old,) = renewed([], NOW - (3650 - days_left) * DAY)
    authorities = renewed([old], NOW)
    assert (old in authorities) == (days_left > 0)
    assert served(serving(authorities, NOW), authorities).issuer != old.certificate.subject


def test_authorities_outlast_being_stored_and_what_cannot_be_read_is_dropped():
    authorities = renewed(renewed([], NOW - 3400 * DAY), NOW)
    damaged = {"a": "not base64!", "b": base64.b64encode(b"not PEM").decode(), "c": bundle(authorities)}
    stored = _decoded({"data": _encoded(authorities) | damaged})
    assert (len(stored), bundle(stored)) == (2, bundle(authorities))
    assert renewed(stored, NOW) == stored
