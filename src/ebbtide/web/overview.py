"""The list of every app, Application and set. Each of its parts follows its own changes."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from typing import NamedTuple

from ebbtide.api.cluster import Cluster
from ebbtide.argo.application import RESOURCE, SET_RESOURCE
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Ref
from ebbtide.model.resources import SECRETS
from ebbtide.protect.events import Report
from ebbtide.tasks import gather
from ebbtide.web.attempts import LOOK_AGAIN
from ebbtide.web.console import Console
from ebbtide.web.fleet import Fleet, standing_of_set
from ebbtide.web.hints import Hints, latest
from ebbtide.web.holds import follow_holds
from ebbtide.web.picture import Subject

_PULSE = 2.0  # Seconds. No event tells of a controller that has stopped.


class Row(NamedTuple):
    subject: Subject
    health: str
    sync: str
    failures: Sequence[str]
    healths: Sequence[str]  # Of its objects, or of a set's Applications.
    objects: frozenset[Ref] = frozenset()  # Those on this cluster.
    where: str = ""
    set_name: str = ""


class Part(NamedTuple):
    rows: Sequence[Row] = ()
    alarms: Sequence[str] = ()


async def overviews(console: Console) -> AsyncGenerator[Obj]:
    """With no namespace, of all that may be read. What is failing comes first."""
    source, feeds = console.source, (_applications(console), _apps(console), _given_app(console))
    async with aclosing(latest(follow_holds(console.client), *feeds)) as found:
        async for (held, warned), *parts in found:
            rows: dict[Subject, Row] = {row.subject: row for part in parts for row in part.rows}
            ordered = sorted(rows.values(), key=lambda row: (not row.failures, row.subject[::-1]))
            yield {
                "rows": [_shown(row, held.keys() & row.objects) for row in ordered],
                "alarms": list(dict.fromkeys(each for part in parts for each in part.alarms if each)),
                "held": _reports(held.values(), ordered, console.namespace),
                "warned": _reports(warned, ordered, console.namespace),
                "deleted": source.subject if source and source.subject not in rows else None,
            }


async def _applications(console: Console) -> AsyncGenerator[Part]:
    async with Hints() as hints:
        fleet = Fleet(console.client, hints)
        while True:
            apps, sets = [await fleet.members(each, console.namespace) for each in (RESOURCE, SET_RESOURCE)]
            owned = grouped((app.owner[1], app) for app in apps)
            rows = [
                Row(
                    Subject("application", *app.ref[1:]),
                    *(app.health, app.sync, app.failures, app.healths, app.local, app.where, app.owner[0]),
                )
                for app in apps
            ]
            for appset in sets:
                mine = owned.get(appset.uid, [])
                healths = ["failing" if app.failures else app.health for app in mine]
                rows.append(Row(Subject("set", *appset.ref[1:]), *standing_of_set(appset, mine), healths))
            charges = {
                each.charge for each in (*apps, *sets) if each.charge.managed or not each.charge.skipped
            }
            absences: dict[str, str] = {}  # One sentence for each namespace is enough.
            for each in sorted(charges, key=lambda each: each.is_set):
                absences[each.namespace] = absences.get(each.namespace) or await console.controllers.absence(
                    each
                )
            yield Part(rows, [*(absences[name] for name in sorted(absences)), *fleet.unread.values()])
            await hints.wait(_PULSE)


async def _apps(console: Console) -> AsyncGenerator[Part]:
    client = console.client
    async with Hints() as hints:
        while True:
            try:
                statuses = await Cluster(client).apps(console.namespace)
            except ApiError as error:
                yield Part(alarms=[str(error)])
                await hints.wait()
                continue
            hints.watch(client, SECRETS, console.namespace, APP_LABEL)
            hints.watch_all(
                client, await client.discover(), (o.ref for each in statuses for o in each.objects)
            )
            attempts = await gather(map(console.attempts.of, statuses))
            yield Part(
                [
                    Row(
                        Subject("app", status.namespace, status.name),
                        *(status.health, *attempt, [each.health for each in status.objects]),
                        frozenset(each.ref for each in status.objects),
                    )
                    for status, attempt in zip(statuses, attempts, strict=True)
                ]
            )
            await hints.wait(LOOK_AGAIN if any(each.running for each in attempts) else None)


async def _given_app(console: Console) -> AsyncGenerator[Part]:
    """The app whose source was given. It is listed before its first sync, but not after its deletion."""
    if not (source := console.source):
        yield Part()
        return
    while True:
        try:
            async with aclosing(console.page(source.subject).views()) as views:
                async for view in views:
                    nodes = view.picture.nodes.values()
                    failures = console.censors[source.subject].passed(view.failures)
                    healths, objects = [node.state for node in nodes], frozenset(node.ref for node in nodes)
                    row = Row(source.subject, view.health, view.sync, failures, healths, objects)
                    yield Part([] if "delete" in view.cannot and source.has_been_installed else [row])
        except EbbtideError as error:  # The other apps are still worth listing.
            said = console.censors[source.subject].hide(str(error))
            yield Part([Row(source.subject, "Unknown", "", [f"Error: {said}"], [])])
            await asyncio.sleep(_PULSE)


def _shown(row: Row, held: set[Ref]) -> Obj:
    counts = Counter(map(str.lower, row.healths))
    shown = {"subject": row.subject, "health": row.health, "sync": row.sync, "failures": row.failures}
    return shown | {"counts": counts, "where": row.where, "set": row.set_name, "held": len(held)}


def _reports(reports: Iterable[Report], rows: Sequence[Row], namespace: str) -> list[Obj]:
    reports = list(reports)
    owners = {ref: row.subject for row in rows for ref in row.objects} if reports else {}
    return [
        {"object": str(each.ref), "holder": str(each.holder), "message": each.message, "user": each.user}
        | {"subject": owners.get(each.ref)}
        for each in reports
        if namespace in ("", each.ref.namespace) or each.ref in owners
    ]
