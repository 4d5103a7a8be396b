"""The list of every app, Application and set."""

from collections import Counter, defaultdict
from collections.abc import AsyncGenerator

from ebbtide.api.cluster import Cluster
from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application, owning_set
from ebbtide.engine.reader import select
from ebbtide.engine.records import SECRETS
from ebbtide.kube import Client
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, ref_of, tables, text, uid_of
from ebbtide.model.record import APP_LABEL
from ebbtide.web import summaries
from ebbtide.web.apps import Source
from ebbtide.web.hints import Hints
from ebbtide.web.picture import Subject


async def overviews(client: Client, namespace: str, source: Source | None) -> AsyncGenerator[Obj]:
    """With no namespace, of all that may be read."""
    async with Hints() as hints:
        while True:
            discovery, unread = await client.discover(), list[str]()
            apps, sets = [
                await _list(client, discovery, r, namespace, hints, unread) for r in (RESOURCE, SET_RESOURCE)
            ]
            rows = [*_set_rows(sets, apps), *map(_application_row, apps)]
            try:
                rows += await _app_rows(client, discovery, namespace, source, hints)
            except ApiError as error:
                unread.append(str(error))
            yield {"rows": sorted(rows, key=lambda row: row["subject"][::-1]), "unread": unread}
            await hints.wait()


async def _list(
    client: Client, discovery: Discovery, resource: Resource, namespace: str, hints: Hints, unread: list[str]
) -> list[Obj]:
    refusals = []
    for place in (
        ([namespace] if namespace else ["", client.namespace]) if discovery.find(resource.kind) else ()
    ):
        try:
            found = await select(client, resource, place)
        except ApiError as error:
            refusals.append(str(error))
        else:
            hints.watch(client, resource, place)
            return found
    unread += refusals[:1]
    return []


async def _app_rows(
    client: Client, discovery: Discovery, namespace: str, source: Source | None, hints: Hints
) -> list[Obj]:
    statuses = await Cluster(client).apps(namespace)
    hints.watch(client, SECRETS, namespace, APP_LABEL)
    hints.watch_all(client, discovery, (each.ref for status in statuses for each in status.objects))
    rows = {source.subject: _row(source.subject, "Missing", "", [])} if source else {}
    for status in statuses:
        subject = Subject("app", status.namespace, status.name)
        sync = status.unfinished and f"Unfinished {status.unfinished}"
        rows[subject] = _row(subject, status.health, sync, [each.health for each in status.objects])
    return list(rows.values())


def _application_row(app: Obj) -> Obj:
    ref = ref_of(app)
    application, subject = Application(app, ref.namespace), Subject("application", ref.namespace, ref.name)
    healths = [text(each, "health.status") or "Healthy" for each in tables(app, "status.resources")]
    row = _row(subject, summaries.health_of(app), summaries.sync_of(app), healths)
    return row | {"where": summaries.destination_of(application), "set": application.set_name}


def _set_rows(sets: list[Obj], apps: list[Obj]) -> list[Obj]:
    owned = defaultdict(list)
    for app in apps:
        owned[ref_of(app).namespace, owning_set(app)[1]].append(app)
    return [
        _row(
            Subject("set", *ref_of(appset)[1:]),
            *summaries.standing_of_set(appset, mine),
            list(map(summaries.health_of, mine)),
        )
        for appset in sets
        for mine in [owned[ref_of(appset).namespace, uid_of(appset)]]
    ]


def _row(subject: Subject, health: str, sync: str, healths: list[str]) -> Obj:
    return {"subject": subject, "health": health, "sync": sync, "counts": Counter(map(str.lower, healths))}
