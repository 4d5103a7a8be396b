"""Turning failed replies and connections into errors that a user can act on."""

import os
import re
import ssl
from http import HTTPStatus
from typing import Any

import aiohttp
import msgspec

from ebbtide.model.censor import Censor
from ebbtide.model.censor.quotations import without_dumps
from ebbtide.model.censor.values import values_of
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import number, tables, text

_REASONS = {status.value: status.phrase.replace(" ", "") for status in HTTPStatus}
_REASONS |= {422: "Invalid", 500: "InternalError", 504: "Timeout"}
_OF_SECRETS = re.compile(r"^/api/v1/namespaces/[^/]+/secrets(/|$)")


class Unreachable(ClusterError):
    """No answer came, and one might later. If `sent`, the request may have taken effect."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent


def status_error(status: Any, code: int = 500) -> ApiError:
    """The error in a Status object."""
    code = number(status, "code") or code
    reason = text(status, "reason") or _REASONS.get(code, "Unknown")
    causes = [(text(cause, "field"), text(cause, "message")) for cause in tables(status, "details.causes")]
    return ApiError(code, reason, text(status, "message") or f"the server answered {code} {reason}", causes)


def reply_error(code: int, body: bytes, server: str) -> ApiError:
    try:
        status = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        status = None
    if text(status, "kind") == "Status":
        return status_error(status, code)
    reason = _REASONS.get(code, "Unknown")
    words = " ".join(body[:200].decode(errors="replace").split())
    detail = f": {words}" if words and words.isprintable() and not words.startswith("<") else ""
    return ApiError(code, reason, f"{server} answered {code} {reason}{detail}")


def censored(error: ApiError, path: str, sent: bytes | None) -> ApiError:
    """The server and its webhooks echo what they refuse, and not every Secret is written by a plan."""
    if sent and _OF_SECRETS.search(path) and text(body := msgspec.json.decode(sent), "kind") == "Secret":
        censor = Censor([body])
        censor.learn_values(values_of(body))  # Also a record's values, which the censor passes over.
        error = ApiError(error.code, error.reason, without_dumps(error.message), error.causes)
        censor.clean(error)
    return error


def too_deep(path: str) -> ClusterError:
    """The API server stores objects that are nested ten times deeper than Python decodes."""
    return ClusterError(f"an object in {path} is nested too deeply to be read; find it with kubectl")


def connection_error(error: Exception, target: str, source: str) -> ClusterError:
    """aiohttp's own messages are not passed on, since they can hold a proxy's password."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "verification failed").rstrip(".")
        return ClusterError(
            f"the certificate of {target} is not trusted ({why}); "
            f"check the certificate authority and tls-server-name in {source}"
        )
    if isinstance(error, aiohttp.ClientHttpProxyError):
        message = f"cannot reach {target}: the proxy answered {error.status}; check its address and password"
        return Unreachable(message, sent=False) if error.status >= 500 else ClusterError(message)
    tls = _tls_failure(error)
    if tls:
        return ClusterError(
            f"TLS with {target} failed ({tls}); check the address and client certificate in {source}"
        )
    advice = f"check that the cluster is running and that {source} is the one you mean"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return Unreachable(f"cannot reach {target}: the host name was not found; {advice}", sent=False)
    if isinstance(error, aiohttp.ClientConnectorError):
        why = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "the connection failed"
        return Unreachable(f"cannot reach {target}: {why}; {advice}", sent=False)
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Unreachable(f"cannot reach {target}: connecting timed out; {advice}", sent=False)
    if isinstance(error, TimeoutError):
        return Unreachable(f"{target} did not answer in time; {advice}", sent=True)
    return Unreachable(
        f"the connection to {target} broke before the answer was complete; {advice}", sent=True
    )


def _tls_failure(error: BaseException | None) -> str:
    """What either side objected to. A connection that merely ends is not an objection."""
    while error is not None:
        reason = getattr(error, "reason", None) if isinstance(error, ssl.SSLError) else None
        if reason and ("ALERT" in reason or reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")):
            return str(reason).lower().replace("_", " ")
        error = error.__cause__
    return ""
