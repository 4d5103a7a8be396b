"""What an open page is sent for as long as it listens: one JSON line whenever something has changed."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

import msgspec
from aiohttp import web

from ebbtide.model.censor import Censor
from ebbtide.model.errors import ClusterError, EbbtideError
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Kind
from ebbtide.tasks import gather
from ebbtide.web.console import Console
from ebbtide.web.layout import drawing
from ebbtide.web.picture import Subject, View

# Intervals, in seconds.
_FRAME = 0.1
_PULSE, _SILENCE = 2.0, 5.0  # How often the cluster is asked whether it is there, and how long it may take.


async def subject_feed(console: Console, subject: Subject) -> AsyncGenerator[Obj]:
    censor = console.censors[subject]
    with censor.cleaning():
        async with aclosing(console.page(subject).views()) as views:
            async for view in views:
                running = console.running(subject)
                under_way = running and {"id": running.id, "action": running.action}
                yield await _drawn(view, censor) | {"running": under_way}


async def plan_feed(console: Console, name: str) -> AsyncGenerator[Obj]:
    proposal, version = console.proposal(name), None
    while True:
        began = time.monotonic()
        if version != proposal.version:
            version = proposal.version
            state = {
                key: getattr(proposal, key)
                for key in ("id", "action", "phase", "refused", "stoppable", "prune")
            }
            state |= {"deletions": len(proposal.deletions), "hasWork": proposal.has_work}
            yield await _drawn(proposal.view(), proposal.censor) | {"plan": state}
        await asyncio.sleep(max(_FRAME, 4 * (time.monotonic() - began)))  # The operation itself comes first.


async def _drawn(view: View, censor: Censor) -> Obj:
    nodes = [each for node in view.picture.nodes.values() for each in (node, *node.parts) if each.kind]
    censor.learn_names([Kind("", "").ref(*view.subject[1:]), *(node.ref for node in nodes)])
    shown = msgspec.structs.asdict(censor.passed(view))
    shown["drawing"] = await asyncio.to_thread(drawing, shown.pop("picture"))
    return shown


async def stream(
    request: web.Request,
    console: Console,
    feed: Callable[[], AsyncGenerator[Obj]],
    subject: Subject | None = None,
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    await response.prepare(request)
    sent: dict[str, bytes] = {}

    async def send(topic: str, value: object) -> None:
        if sent.get(topic) != (line := msgspec.json.encode({topic: value})):
            sent[topic] = line
            await response.write(line + b"\n")

    async def views() -> None:
        while True:
            try:
                async with aclosing(feed()) as found:
                    async for view in found:
                        await send("view", view)
            except EbbtideError as error:
                await send("view", {"error": str(error), "passing": isinstance(error, ClusterError)})
                await asyncio.sleep(_PULSE)

    async def connection() -> None:
        """Requests and watches ride out an outage in silence, so it takes a pulse to tell of one."""
        while True:
            try:
                async with asyncio.timeout(_SILENCE):
                    await console.client.version()
                await send("lost", "")
            except (ClusterError, TimeoutError) as error:
                await send("lost", str(error) or f"{console.client.server} does not answer")
            await asyncio.sleep(_PULSE)

    async def controller() -> None:
        while subject:
            with suppress(ClusterError):
                await send("unattended", await console.controllers.absence_for(subject))
            await asyncio.sleep(_PULSE)

    async def setting() -> None:
        while True:
            cluster = console.connection.context or console.client.server
            await send("setting", {"cluster": cluster, "readOnly": console.read_only})
            await send("guide", console.guide)
            await asyncio.sleep(_FRAME if console.guide else _PULSE)

    with suppress(ConnectionResetError):
        await gather([setting(), views(), connection(), controller()])
    return response
