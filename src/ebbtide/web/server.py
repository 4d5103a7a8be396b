"""The listener and its routes."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from ebbtide.model.errors import EbbtideError
from ebbtide.model.refs import Kind
from ebbtide.web import feeds
from ebbtide.web.console import Console
from ebbtide.web.document import ASSETS
from ebbtide.web.guard import HOST, add_headers, guard
from ebbtide.web.overview import overviews
from ebbtide.web.picture import Subject

_CONSOLE = web.AppKey("console", Console)
_SUBJECT = "{type:app|application|set}/{namespace}/{name}"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

routes = web.RouteTableDef()


@asynccontextmanager
async def serving(console: Console, port: int = 0) -> AsyncIterator[str]:
    """Gives the address to open. The token is in its fragment, which no request or Referer carries."""
    token = secrets.token_urlsafe(24)
    app = web.Application(middlewares=[guard(token), _errors])
    app[_CONSOLE] = console
    app.add_routes(routes)
    app.on_response_prepare.append(add_headers)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, HOST, port).start()
        except OSError as error:
            reason = os.strerror(error.errno or 0).lower()
            raise EbbtideError(f"cannot listen on {HOST}:{port}: {reason}; choose another --port") from None
        yield f"http://{HOST}:{runner.addresses[0][1]}/#token={token}"
    finally:
        await runner.cleanup()
        await console.stop()


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except EbbtideError as error:
        said = str(error)
        if "type" in request.match_info:
            said = request.app[_CONSOLE].censors[_subject(request)].hide(said)
        raise web.HTTPConflict(text=said) from None


@routes.get("/")
@routes.get(r"/assets/{file:[a-z]+\.(css|js|svg)}")
async def _asset(request: web.Request) -> web.Response:
    file = ASSETS / request.match_info.get("file", "index.html")
    if not file.is_file():
        raise web.HTTPNotFound
    return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[file.name.partition(".")[2]])


@routes.get("/api/feed/")
async def _overview(request: web.Request) -> web.StreamResponse:
    console = request.app[_CONSOLE]
    return await feeds.stream(request, console, partial(overviews, console))


@routes.get(f"/api/feed/{_SUBJECT}")
async def _subject_feed(request: web.Request) -> web.StreamResponse:
    console, subject = request.app[_CONSOLE], _subject(request)
    return await feeds.stream(request, console, partial(feeds.subject_feed, console, subject), subject)


@routes.get("/api/feed/plan/{id}")
async def _plan_feed(request: web.Request) -> web.StreamResponse:
    console, name = request.app[_CONSOLE], request.match_info["id"]
    subject = console.proposals[name].subject if name in console.proposals else None
    return await feeds.stream(request, console, partial(feeds.plan_feed, console, name), subject)


@routes.get(f"/api/object/{_SUBJECT}")
async def _object(request: web.Request) -> web.Response:
    console, subject = request.app[_CONSOLE], _subject(request)
    group, kind, namespace, name = (
        request.query.get(key, "") for key in ("group", "kind", "namespace", "name")
    )
    ref = Kind(group, kind).ref(namespace, name)
    found = await console.page(subject).details(ref, console.connection)
    return _json(console.censors[subject].passed(found, ref))


@routes.post(f"/api/plan/{_SUBJECT}/{{action:sync|delete}}")
async def _plan(request: web.Request) -> web.Response:
    """Planning writes nothing, so a read-only page may ask too."""
    action, prune = (
        request.match_info["action"],
        {"true": True, "false": False}.get(request.query.get("prune", "")),
    )
    return _json({"id": (await request.app[_CONSOLE].propose(_subject(request), action, prune)).id})


@routes.post("/api/{verb:run|stop}/{id}")
async def _run(request: web.Request) -> web.Response:
    console = request.app[_CONSOLE]
    if console.read_only:
        raise web.HTTPForbidden(text="this page was started with --read-only")
    proposal = console.proposal(request.match_info["id"])
    if request.match_info["verb"] == "run":
        console.start(proposal)
    elif proposal.task and proposal.stoppable:
        proposal.task.cancel()
    return _json({})


@routes.post("/api/onward/{id}")
async def _onward(request: web.Request) -> web.Response:
    """A second press of one button must not answer the next caption."""
    console = request.app[_CONSOLE]
    if console.guide and console.guide["id"] == request.match_info["id"]:
        console.onward.set()
    return _json({})


def _subject(request: web.Request) -> Subject:
    return Subject(*(request.match_info[key] for key in Subject._fields))


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
