"""Getting one request to the server and its answer back: slots, credentials, retries."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode
from weakref import WeakSet

import aiohttp
import msgspec
from yarl import URL

from ebbtide.kube.credentials import Credentials
from ebbtide.kube.failures import Unreachable, censored, connection_error, reply_error, too_deep
from ebbtide.kube.identity import Authenticator, Identity
from ebbtide.kube.retry import MAX_THROTTLED, Backoff, Timing, asked_pause, is_passing
from ebbtide.kube.route import is_loopback, proxy_for, server_address
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj

JSON = "application/json"
MAX_IN_FLIGHT = 32

_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


@dataclass(slots=True)
class Request:
    """`path` is already quoted. Empty values in `query` are left out."""

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = field(default=None, repr=False)
    content_type: str = JSON
    accept: str = JSON
    repeatable: bool = True  # Whether the request may be resent after it may have taken effect.
    timeout: float | None = None
    decode: Callable[[bytes], Any] = msgspec.json.decode


class Transport:
    def __init__(self, credentials: Credentials, user_agent: str, timing: Timing) -> None:
        try:
            self.server = server_address(credentials.server)
        except ValueError as error:
            raise ClusterError(f"the server in {credentials.source} {error}") from None
        self.timing = timing
        self.on_warning: Callable[[str], None] | None = None
        self.before_writing: Callable[[], None] | None = None
        self._credentials = credentials
        self._notes = list(credentials.notes)
        self._authenticator = Authenticator(credentials, timing)
        self._proxy = proxy_for(credentials, URL(self.server))
        self._target = self.server + (f" through the proxy {self._proxy.origin()}" if self._proxy else "")
        # On loopback, compression costs both ends time and saves none.
        compress = credentials.compression and not is_loopback(URL(self.server))
        self._headers = (("User-Agent", user_agent), ("Accept-Encoding", "gzip" if compress else "identity"))
        self._slots = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._session: aiohttp.ClientSession | None = None
        self._responses: WeakSet[aiohttp.ClientResponse] = WeakSet()
        self._closed = False
        self._answered = False
        self._outage: ClusterError | None = None

    async def close(self) -> None:
        self._closed = True
        # Closing the session does not tell the readers of these, who would hang or get a RuntimeError.
        for response in self._responses:
            response.close()
        if self._session is not None:
            await self._session.close()

    async def fetch(self, request: Request) -> Obj:
        """The answer to a request that must give an object."""
        answer = await self.send(request)
        if not isinstance(answer, dict):
            raise self.not_kubernetes()
        return answer

    async def send(self, request: Request) -> Any:
        """The decoded answer if it is JSON, or else its text."""
        earlier_outage = self._outage
        # The slot is held through pauses too, so that a struggling server gets fewer requests.
        async with self._slots:
            if (outage := self._outage) is not None and outage is not earlier_outage:
                # The requests ahead have just given up. A long queue must not wait out the same failure.
                if isinstance(outage, Unreachable):
                    raise Unreachable(str(outage), sent=False)
                raise ClusterError(str(outage))
            content_type, body = await self._persist(request)
        if not (content_type.startswith(JSON) and body):
            return body.decode(errors="replace")
        try:
            return request.decode(body)
        except ValueError:
            raise self.not_kubernetes() from None
        except RecursionError:
            raise too_deep(request.path) from None

    async def stream(self, request: Request, silence: float) -> AsyncGenerator[bytes]:
        """The answer's chunks as they come. It takes no slot and is not retried."""
        timeout = aiohttp.ClientTimeout(connect=self.timing.connect, sock_read=silence)
        try:
            async with await self._open(request, timeout) as response:
                if response.status >= 300:
                    error = self._refusal(request, response, await response.read())
                    await asyncio.sleep(asked_pause(error.code, response.headers.get("Retry-After", "")) or 0)
                    raise error
                async for chunk in response.content.iter_any():
                    yield chunk
        except _NETWORK_ERRORS as error:
            raise connection_error(error, self._target, self._credentials.source) from None

    def not_kubernetes(self) -> ClusterError:
        return ClusterError(
            f"{self.server} did not answer as a Kubernetes API server does; "
            f"check the address in {self._credentials.source}"
        )

    async def _persist(self, request: Request) -> tuple[str, bytes]:
        backoff, throttled = Backoff(self.timing), 0
        while True:
            try:
                response, body = await self._attempt(request)
            except ClusterError as failure:
                if not self._worth_repeating(request, failure, backoff):
                    # One request that was lost on its way says nothing about the others.
                    if not (self._answered and isinstance(failure, Unreachable) and failure.sent):
                        self._outage = failure
                    raise
                await asyncio.sleep(backoff.next_pause())
                continue
            if response.status < 300:
                return response.headers.get("Content-Type", ""), body

            error = self._refusal(request, response, body)
            pause = asked_pause(response.status, response.headers.get("Retry-After", ""))
            if pause is not None or error.code == 429:
                throttled += 1
                if throttled > MAX_THROTTLED:
                    raise error
            elif not (request.repeatable and is_passing(error)) or backoff.lasted(self.timing.hiccup):
                raise error
            await asyncio.sleep(backoff.next_pause() if pause is None else pause)

    def _worth_repeating(self, request: Request, failure: ClusterError, backoff: Backoff) -> bool:
        if not isinstance(failure, Unreachable) or not self._answered:
            return False
        return (request.repeatable or not failure.sent) and not backoff.lasted(self.timing.outage)

    async def _attempt(self, request: Request) -> tuple[aiohttp.ClientResponse, bytes]:
        first_read = not self._answered and request.method == "GET"
        total = request.timeout or (self.timing.first_answer if first_read else self.timing.answer)
        try:
            response = await self._open(request, aiohttp.ClientTimeout(total, self.timing.connect))
            return response, await response.read()
        except _NETWORK_ERRORS as error:
            raise connection_error(error, self._target, self._credentials.source) from None

    async def _open(self, request: Request, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        while self._notes and self.on_warning:
            self.on_warning(self._notes.pop(0))
        identity = await self._authenticator.current()
        response = await self._open_as(identity, request, timeout)
        if response.status == 401:
            await response.read()
            renewed = await self._authenticator.renew(identity)
            if (renewed.headers, renewed.tls) != (identity.headers, identity.tls):
                response = await self._open_as(renewed, request, timeout)
        self._answered, self._outage = True, None
        if self.on_warning:
            for header in response.headers.getall("Warning", ()):
                for quoted in _WARNING.findall(header):
                    self.on_warning(re.sub(r"\\(.)", r"\1", quoted))
        return response

    async def _open_as(
        self, identity: Identity, request: Request, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        self._check_open()
        if self.before_writing and request.method != "GET":
            self.before_writing()
        if self._session is None:
            # The session has no headers of its own, because aiohttp would send them to the proxy too.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
            )
        headers = [*self._headers, *identity.headers, ("Accept", request.accept)]
        if request.body is not None:
            headers.append(("Content-Type", request.content_type))
        query = urlencode([pair for pair in request.query.items() if pair[1]])
        secure = self.server.startswith("https")
        response = await self._session.request(
            request.method,
            URL(f"{self.server}{request.path}{'?' if query else ''}{query}", encoded=True),
            headers=headers,
            data=request.body,
            timeout=timeout,
            ssl=identity.tls,
            server_hostname=(secure and self._credentials.tls_server_name) or None,
            proxy=self._proxy,
            allow_redirects=False,
            middlewares=None if request.repeatable else (_only_once,),
        )
        self._responses.add(response)
        if self._closed:
            response.close()
        self._check_open()
        return response

    def _check_open(self) -> None:
        if self._closed:
            raise ClusterError(f"the client for {self.server} is closed")

    def _refusal(self, request: Request, response: aiohttp.ClientResponse, body: bytes) -> ApiError:
        source = self._credentials.source
        if response.status == 401:
            message = f"{self.server} did not accept the credentials of {source}; log in again or renew them"
            return ApiError(401, "Unauthorized", message)
        if response.status < 400:
            message = (
                f"{self.server} redirects elsewhere, which is not followed; check the address in {source}"
            )
            return ApiError(response.status, "Redirect", message)
        return censored(reply_error(response.status, body, self.server), request.path, request.body)


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends any DELETE again after these errors, unless they reach it as another type."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error
