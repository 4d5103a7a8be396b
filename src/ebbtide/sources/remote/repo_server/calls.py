"""One call to the repo server, with the limits and retries of Argo CD's controllers."""

import asyncio
import os
import ssl
from contextlib import nullcontext
from typing import Any

from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.sources.limits import MIB
from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.sources.remote.repo_server.messages import Method
from ebbtide.sources.remote.repo_server.settings import ServerSettings
from ebbtide.sources.remote.repo_server.tunnel import tunnel

# grpcio reads these as it loads. No child process uses gRPC, and its own log would break up Ebbtide's.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

_LARGEST_MESSAGE = 100 * MIB
_ATTEMPTS = 3
_PAUSE = 1.0  # Seconds between attempts.
_OPTIONS = (
    ("grpc.max_receive_message_length", _LARGEST_MESSAGE),
    ("grpc.max_send_message_length", _LARGEST_MESSAGE),
    # An error travels as metadata, and holds Helm's whole command line and all that a plugin printed.
    ("grpc.max_metadata_size", 16 * MIB),
    ("grpc.absolute_max_metadata_size", 16 * MIB),
    ("grpc.enable_http_proxy", 0),  # A proxy variable is for repositories, and must not get their logins.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.service_config_disable_resolution", 1),
)


class Unavailable(EbbtideError):
    """The repo server gave no answer, which says nothing about the source."""


class Refused(Exception):
    """The repo server's own words, which may hold secrets."""


async def call(server: RepoServerAddress, settings: ServerSettings, method: Method, fields: Obj) -> Any:
    """Each call has a connection of its own, so that a Service spreads them over its replicas."""
    name = f"the repo server at {server.address}"
    if settings.strict_tls_setting and not (server.strict or server.plaintext):
        raise Unavailable(
            f"{settings.strict_tls_setting} asks that {name} be verified; pass --repo-server-ca"
        )
    try:
        request = method.request(**fields)
    except (TypeError, ValueError):  # The error would quote the value.
        raise Refused("a field has the wrong type, or text that is not Unicode") from None
    for attempt in range(_ATTEMPTS):
        await asyncio.sleep(attempt and _PAUSE)
        try:
            async with asyncio.timeout(settings.seconds or None):
                return await _attempt(server, method, request)
        except TimeoutError:
            raise Unavailable(f"{name} did not answer within {settings.seconds} seconds") from None
        except ssl.SSLCertVerificationError as error:
            raise Unavailable(
                f"{name} has a certificate that is not trusted: {error.verify_message}"
            ) from None
        except ssl.SSLError as error:
            advice = "; if it has TLS turned off, pass --repo-server-plaintext"
            raise Unavailable(f"TLS with {name} failed: {error.reason}{advice}") from None
        except OSError as error:
            number = error.errno or 0  # A name that is not known has a negative one.
            reason = (os.strerror(number) if number > 0 else error.strerror) or "the connection failed"
        except grpc.aio.AioRpcError as error:
            if error.code() is not grpc.StatusCode.UNAVAILABLE:
                raise Refused(error.details() or error.code().name) from None
            reason = _why_unavailable(error.details() or "", server)
    raise Unavailable(f"cannot reach {name}: {reason}")


async def _attempt(server: RepoServerAddress, method: Method, request: Any) -> Any:
    async with (
        nullcontext(f"dns:///{server.address}") if server.plaintext else tunnel(server) as target,
        grpc.aio.insecure_channel(target, (*_OPTIONS, ("grpc.default_authority", server.address))) as channel,
    ):
        path = f"/repository.RepoServerService/{method.name}"
        return await channel.unary_unary(path, method.request.SerializeToString, method.response.FromString)(
            request
        )


def _why_unavailable(details: str, server: RepoServerAddress) -> str:
    """grpcio's text differs from one attempt to the next, which would make one failure read as many."""
    if "Connection refused" in details:
        return "Connection refused"
    if "resolving" in details:
        return "its name is not known"
    return "the connection failed" + "; if it uses TLS, leave out --repo-server-plaintext" * server.plaintext
