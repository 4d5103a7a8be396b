"""TLS for grpcio, which cannot accept a certificate unverified, as a stock repo server's must be."""

import asyncio
import ssl
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ebbtide.sources.remote.repo_server.address import RepoServerAddress
from ebbtide.tasks import cancel_all

_CHUNK = 256 * 1024


def tls_for(server: RepoServerAddress) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.set_alpn_protocols(["h2"])
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, the server's own certificate will do.
    if server.authorities:
        text = server.authorities.read_text("ascii", "ignore")  # Without a byte order mark.
        tls.load_verify_locations(cadata=text or "none")
    elif server.strict:
        tls.load_default_certs()
    else:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


@asynccontextmanager
async def tunnel(server: RepoServerAddress) -> AsyncIterator[str]:
    """A gRPC target for one connection to the server: a socket that only this user can open.

    Raises OSError if the server cannot be reached or trusted.
    """
    # The authorities are read anew each time, since a mounted Secret changes when it is renewed.
    replies, requests = await asyncio.open_connection(server.host, server.port, ssl=tls_for(server))
    copies: list[asyncio.Task[None]] = []

    def join(asked: asyncio.StreamReader, answered: asyncio.StreamWriter) -> None:
        if copies:
            answered.close()
        else:
            copies.extend(map(asyncio.create_task, (_copy(asked, requests), _copy(replies, answered))))

    try:
        with tempfile.TemporaryDirectory(prefix="ebbtide-") as folder:
            listener = await asyncio.start_unix_server(join, f"{folder}/socket")
            try:
                yield f"unix:{folder}/socket"
            finally:
                listener.close()
    finally:
        requests.transport.abort()
        await cancel_all(copies)


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError):  # The call fails when its connection closes, and that is reported.
            while data := await source.read(_CHUNK):
                sink.write(data)
                await sink.drain()
    finally:
        sink.close()
