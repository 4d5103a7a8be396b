"""The deletions that `ebbtide protect` is holding back, and what each is held for."""

from collections.abc import AsyncGenerator, Container
from typing import NamedTuple

from ebbtide.kube import Client, Selection
from ebbtide.model.errors import tolerating
from ebbtide.model.refs import Ref
from ebbtide.model.resources import EVENTS
from ebbtide.plan.holding.holds import OWN_LABEL
from ebbtide.protect import events, registration
from ebbtide.protect.events import Report, State
from ebbtide.web.hints import Hints


class Holds(NamedTuple):
    held: dict[Ref, Report]
    warned: list[Report]  # What warn mode would have held.


async def read_holds(client: Client, hints: Hints, among: Container[Ref] | None = None) -> Holds:
    """As `ebbtide protect status` has them. Where `protect` is not registered, this is one small request."""
    mode: str | None = "enforce"  # Whoever may not read the registration may still read the Events.
    with tolerating(403):
        mode = await registration.registered_mode(client)
        hints.watch(client, registration.CONFIGURATIONS, name=events.NAME)
    for namespace in ("", client.namespace) if mode else ():
        informer = await hints.listed(client, Selection(EVENTS, namespace, labels="=".join(OWN_LABEL)))
        if informer.has_listed:
            known = events.latest_reports(entry.decode() or {} for entry in informer.entries.values())
            if any(r.state is not State.LIFTED and (among is None or r.ref in among) for r in known.values()):
                return await _standing(client, namespace, enforcing=mode == "enforce")
            break
    return Holds({}, [])


async def follow_holds(client: Client) -> AsyncGenerator[Holds]:
    async with Hints() as hints:
        while True:
            yield await read_holds(client, hints)
            await hints.wait()


def held_for(report: Report) -> str:
    return f"ebbtide protect holds its deletion: {report.message}"


async def _standing(client: Client, namespace: str, *, enforcing: bool) -> Holds:
    reports = await events.read(client, namespace)
    held = {each.ref: each for each in reports if each.state is State.HELD and enforcing}
    if held:
        async with client.twin() as probe:  # The probe takes over its client's handler of warnings.
            held = {} if await registration.is_answering(probe) is False else held
    return Holds(held, [each for each in reports if each.state is State.WARNED])
