"""Downloads over HTTP, within the limits, and with nothing of this process's own credentials."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from ebbtide.sources import limits
from ebbtide.sources.remote.access import Access
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.transport import write_pem
from ebbtide.sources.urls import shown

_PATIENCE = aiohttp.ClientTimeout(
    total=limits.MAX_FETCH_SECONDS, sock_connect=30, sock_read=limits.MAX_LISTING_SECONDS
)


@dataclass(frozen=True, slots=True)
class Reply:
    url: str
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    next_page: str

    def content(self, access: Access) -> bytes:
        if self.status == HTTPStatus.OK:
            return self.body
        advice = ""
        if self.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            advice = "; check the credentials" if access.authorization else "; it may need credentials"
        raise access.failure(f"{shown(self.url)} answered with status {self.status}{advice}")


async def get(
    access: Access, url: str, authorization: str, *, accept: str = "*/*", limit: int = limits.MAX_BYTES
) -> Reply:
    """aiohttp drops `authorization` when it is redirected to another origin."""
    headers = {"Accept": accept} | ({"Authorization": authorization} if authorization else {})
    return await _request(access, url, limit, _PATIENCE, method="GET", headers=headers)


async def get_archive(access: Access, url: str, authorization: str) -> Reply:
    """The bytes as they are sent, since some servers declare a .tgz's own compression as an encoding."""
    headers = {"Accept-Encoding": "identity"} | ({"Authorization": authorization} if authorization else {})
    return await _request(
        access, url, limits.MAX_DOWNLOAD, _PATIENCE, method="GET", headers=headers, auto_decompress=False
    )


async def ask(
    access: Access, url: str, headers: Mapping[str, str], *, body: bytes | None, limit: int, seconds: float
) -> Reply:
    """One request to an API, which is a POST if it has a body. A redirect is returned, not followed."""
    headers = {**headers, **({"Authorization": access.authorization} if access.authorization else {})}
    method, timeout = "GET" if body is None else "POST", aiohttp.ClientTimeout(total=seconds)
    return await _request(
        access, url, limit, timeout, method=method, headers=headers, data=body, allow_redirects=False
    )


async def _request(
    access: Access, url: str, limit: int, timeout: aiohttp.ClientTimeout, **options: Any
) -> Reply:
    try:
        keys = (access.authorities, access.client_certificate, access.client_key)
        tls = await in_thread(_tls, *keys, access.insecure) if not access.plain_http else True
    except ssl.SSLError:
        raise access.failure("a TLS certificate or key that is given for it cannot be read") from None
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout) as session,
            session.request(url=url, ssl=tls, proxy=_proxy(access, URL(url)), **options) as response,
        ):
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise access.failure(f"{shown(url)} is larger than {limit // limits.MIB} MiB")
            following = str(response.links.get("next", {}).get("url", ""))  # type: ignore[call-overload]
            return Reply(url, response.status, response.headers, bytes(body), following)
    except TimeoutError:
        raise access.failure(f"{shown(url)} did not answer in time") from None
    except (aiohttp.ClientError, ValueError) as error:
        # aiohttp's errors quote whole addresses, which after a redirect may be signed.
        reason = str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        raise access.failure(f"cannot download {shown(url)}: {reason}") from None


def same_origin(one: str, other: str) -> bool:
    try:
        first, second = URL(one), URL(other)
        return (first.scheme, first.host, first.port) == (second.scheme, second.host, second.port)
    except ValueError:
        return False


def _proxy(access: Access, url: URL) -> str | None:
    """aiohttp would read the variables itself, but only together with our .netrc."""
    proxies = {url.scheme: access.proxy, "no": access.no_proxy} if access.proxy else getproxies_environment()
    return None if proxy_bypass_environment(f"{url.host}:{url.port}", proxies) else proxies.get(url.scheme)


@lru_cache(maxsize=32)
def _tls(authorities: str, certificate: str, key: str, insecure: bool) -> ssl.SSLContext:
    with TemporaryDirectory(prefix="ebbtide-") as folder:
        trusted = write_pem(Path(folder, "authorities"), authorities) if authorities else None
        context = ssl.create_default_context(cafile=trusted)
        if certificate:
            context.load_cert_chain(write_pem(Path(folder, "client"), f"{certificate}\n{key}"), password="")
    # As in Go, any trusted certificate ends a chain, be it an intermediate or the server's own.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
