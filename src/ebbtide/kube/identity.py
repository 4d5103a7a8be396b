"""Keeping our proof of identity fresh."""

import asyncio
import base64
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from ebbtide.kube.credentials import Credentials
from ebbtide.kube.failures import Unreachable
from ebbtide.kube.plugin import Grant, run_plugin
from ebbtide.kube.retry import Backoff, Timing
from ebbtide.kube.tls import tls_context
from ebbtide.model.errors import ClusterError


@dataclass(frozen=True, slots=True)
class Identity:
    """What a request carries to say who sent it."""

    grant: Grant
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    tls: ssl.SSLContext


class Authenticator:
    """However many requests find the identity stale at once, it is renewed once."""

    def __init__(self, credentials: Credentials, timing: Timing) -> None:
        self._credentials = credentials
        self._timing = timing
        self._identity: Identity | None = None
        self._failure: ClusterError | None = None
        self._backoff, self._retry_at = Backoff(timing), 0.0
        self._renewing = asyncio.Lock()

    async def current(self) -> Identity:
        identity = self._identity
        if identity is not None and time.time() < identity.grant.expires:
            return identity
        return await self.renew(identity)

    async def renew(self, stale: Identity | None) -> Identity:
        earlier_failure = self._failure
        async with self._renewing:
            if self._identity is not None and self._identity is not stale:
                return self._identity
            # All that wait on a failing plugin share its runs, however often each of them tries again.
            if isinstance(self._failure, Unreachable) and (
                self._failure is not earlier_failure or time.monotonic() < self._retry_at
            ):
                raise Unreachable(str(self._failure), sent=False)
            if self._failure is not None and self._failure is not earlier_failure:
                raise ClusterError(str(self._failure))
            try:
                grant = await self._obtain()
                self._identity = Identity(grant, self._headers(grant), self._tls(grant))
            except ClusterError as error:
                self._failure, self._retry_at = error, time.monotonic() + self._backoff.next_pause()
                raise
            self._backoff.reset()
            return self._identity

    async def _obtain(self) -> Grant:
        given = self._credentials
        if given.token_file:
            expires = time.time() + self._timing.token_file
            return Grant(self._read_token(), given.certificate, given.key, expires)
        if given.plugin and not (given.token or given.username or given.certificate):
            return await run_plugin(given.plugin, given, self._timing.plugin)
        return Grant(given.token, given.certificate, given.key)

    def _read_token(self) -> str:
        """A file that is being replaced may be missing or empty for a moment, so the last token stands in."""
        given = self._credentials
        try:
            token, why = Path(given.token_file).read_text("utf-8-sig").strip(), "it is empty"
        except (OSError, ValueError) as error:
            token, why = "", getattr(error, "strerror", "it is not UTF-8 text")
        token = token or (self._identity.grant.token if self._identity else given.token)
        if not token:
            raise ClusterError(f"cannot read the token file of {given.source}: {why}")
        return token

    def _tls(self, grant: Grant) -> ssl.SSLContext:
        # Connections are pooled by context: they outlive a token, and not a certificate.
        if self._identity and self._identity.grant.certificate == grant.certificate:
            return self._identity.tls
        return tls_context(self._credentials, grant.certificate, grant.key)

    def _headers(self, grant: Grant) -> tuple[tuple[str, str], ...]:
        given = self._credentials
        headers = []
        if grant.token:
            headers.append(("Authorization", f"Bearer {grant.token.strip()}"))
        elif given.username:
            pair = base64.b64encode(f"{given.username}:{given.password}".encode()).decode()
            headers.append(("Authorization", f"Basic {pair}"))
        if other := given.impersonate:
            headers.append(("Impersonate-User", other.user))
            if other.uid:
                headers.append(("Impersonate-Uid", other.uid))
            headers += [("Impersonate-Group", group) for group in other.groups]
            for key, values in other.extra.items():
                headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        for name, value in headers:
            if not value.isprintable():
                what = "the token" if name == "Authorization" else "a name to impersonate"
                raise ClusterError(f"{what} in {given.source} has a line break or control character in it")
        return tuple(headers)
