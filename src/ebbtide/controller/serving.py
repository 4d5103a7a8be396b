"""The controller's one listener: probes, metrics and push webhooks."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from yarl import URL

from ebbtide.controller.metrics import Metrics
from ebbtide.model.errors import EbbtideError, InputError, Problem

LARGEST_PUSH = 25 * 2**20  # GitHub sends none that is larger.


@asynccontextmanager
async def serving(
    address: str,
    metrics: Metrics,
    ready: Callable[[], bool],
    on_push: Callable[[Mapping[str, str], bytes], Awaitable[int]],
) -> AsyncIterator[str]:
    """Gives the URL. Header names match in any case."""

    async def push(request: web.Request) -> web.Response:
        return web.Response(status=await on_push(request.headers, await request.read()) if ready() else 503)

    routes = web.Application(client_max_size=LARGEST_PUSH)
    routes.add_routes([*probes(metrics.render, ready), web.post("/api/webhook", push)])
    async with listening(address, routes) as url:
        yield str(url)


def probes(metrics: Callable[[], bytes], ready: Callable[[], bool]) -> list[web.RouteDef]:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if ready() else web.Response(status=503, text="not ready\n")

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return [web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", scrape)]


@asynccontextmanager
async def listening(
    address: str, routes: web.Application, tls: SSLContext | None = None
) -> AsyncIterator[URL]:
    """Listen at HOST:PORT, or at a PORT of loopback."""
    host, port = _parse(address)
    # A signature covers the bytes as they were sent, so nothing is decompressed.
    runner = web.AppRunner(routes, access_log=None, shutdown_timeout=1, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
            raise EbbtideError(f"cannot listen on {host}:{port}: {reason}") from None
        host, port, *_ = runner.addresses[0]
        yield URL.build(scheme="https" if tls else "http", host=host, port=port)
    finally:
        await runner.cleanup()


def _parse(address: str) -> tuple[str, int]:
    found = re.fullmatch(
        r"(?:\[([0-9a-fA-F:.]+)\]:|((?:[\w-]{1,63}\.?)*+):)?(\d{1,5})", address.strip(), re.ASCII
    )
    if not found or int(found[3]) > 65535:
        raise InputError([Problem(f"cannot listen on {address!r}: give PORT, HOST:PORT or [IPV6]:PORT")])
    return found[1] or found[2] or "127.0.0.1", int(found[3])
