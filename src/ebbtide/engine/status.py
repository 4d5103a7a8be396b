"""Reading how apps stand. Nothing here writes."""

from collections.abc import Mapping
from dataclasses import replace

from ebbtide.engine import records
from ebbtide.engine.censoring import censored
from ebbtide.engine.diagnosis import read_blockers
from ebbtide.engine.outcomes import read_outcomes
from ebbtide.engine.reader import Reader, read_refs
from ebbtide.health import Health, State, worst
from ebbtide.health.checks import is_ignored
from ebbtide.kube import Client
from ebbtide.lua.verdicts import health_of
from ebbtide.model import kinds
from ebbtide.model.app import App
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import terminating
from ebbtide.model.record import JobRun, Outcome, Record
from ebbtide.model.refs import Ref
from ebbtide.model.status import AppStatus, ObjectStatus
from ebbtide.model.tracking import describe_instance, is_ebbtide
from ebbtide.plan.changing.jobs import expired_health
from ebbtide.plan.changing.pauses import STOPPED
from ebbtide.tasks import gather


async def status_of(client: Client, app: App) -> AppStatus:
    stored = await records.read(client, app)
    if stored is None:
        raise EbbtideError(
            f"there is no app {app.name} in namespace {app.namespace}; `ebbtide list` shows all apps"
        )
    reader, outcomes = await _read(client, [stored.record])
    return await _censored(
        client, await _with_blockers(reader, _status(app, stored.record, reader, outcomes))
    )


async def statuses(client: Client, namespace: str) -> list[AppStatus]:
    readable: list[tuple[App, Record]] = []
    damaged = []
    try:
        stored = await records.find(client, namespace)
    except ApiError as error:
        if namespace or error.code != 403:
            raise
        stored = await records.find(client, client.namespace)  # The user is confined to it.
    for instance in filter(is_ebbtide, stored):
        _, home, name = instance.split("_")
        app, secret = App(name, home), stored[instance]
        try:
            readable.append((app, records.decode(secret)))
        except EbbtideError as error:
            damaged.append(AppStatus(app.name, app.namespace, State.UNKNOWN.value, message=str(error)))
    reader, outcomes = await _read(client, [record for _, record in readable])
    found = await gather(
        _censored(client, _status(app, record, reader, outcomes)) for app, record in readable
    )
    return sorted(found + damaged, key=lambda status: (status.namespace, status.name))


async def _read(client: Client, found: list[Record]) -> tuple[Reader, Mapping[str, Outcome]]:
    reader = Reader(client, await client.discover())
    await read_refs(reader, {ref: "" for record in found for ref in record.objects + record.leftovers})
    departed = (pair for record in found for pair in _departed_jobs(record, reader).items())
    return reader, await read_outcomes(client, ((ref, run.uid) for ref, run in departed if not run.outcome))


async def _with_blockers(reader: Reader, status: AppStatus) -> AppStatus:
    """Nothing more is read while all of its objects are healthy."""
    troubled = (each for each in status.objects if each.health in (State.PROGRESSING, State.DEGRADED))
    live = filter(None, (reader.objects.get(each.ref) for each in troubled))
    blockers = await read_blockers(reader.client, reader.discovery, live)
    objects = (
        replace(each, message=blockers[each.ref].added_to(each.message, each.ref))
        if each.ref in blockers
        else each
        for each in status.objects
    )
    return replace(status, objects=tuple(objects))


async def _censored(client: Client, status: AppStatus) -> AppStatus:
    """The app's Secrets were read as metadata, and are read whole only if there is a message to show."""
    refs = [each.ref for each in status.objects]
    return await censored(client, status, refs) if any(each.message for each in status.objects) else status


def _status(app: App, record: Record, reader: Reader, outcomes: Mapping[str, Outcome]) -> AppStatus:
    healths = {ref: _health(app, ref, reader) for ref in sorted(record.objects)}
    healths |= _unseen_healths(record, reader, outcomes)
    extras = {
        ref: health
        for ref in record.leftovers
        if (health := _health(app, ref, reader)).state is not State.MISSING
    }
    counted = [health.state for ref, health in healths.items() if not is_ignored(reader.objects.get(ref, {}))]
    objects = [
        ObjectStatus(ref, h.state.value, h.message, ref in extras) for ref, h in {**healths, **extras}.items()
    ]
    return AppStatus(app.name, app.namespace, worst(counted).value, tuple(objects), record.operation)


def _departed_jobs(record: Record, reader: Reader) -> dict[Ref, JobRun]:
    runs = ((ref, record.job_runs.get(ref.key)) for ref in (record.objects if record.job_runs else ()))
    gone = ((ref, run) for ref, run in runs if ref not in reader.objects or terminating(reader.objects[ref]))
    return {ref: run for ref, run in gone if run and (ref.kind, ref.namespace) not in reader.unread}


def _unseen_healths(record: Record, reader: Reader, outcomes: Mapping[str, Outcome]) -> dict[Ref, Health]:
    """What the objects themselves do not show."""
    ended = {ref: run.outcome or outcomes.get(run.uid) for ref, run in _departed_jobs(record, reader).items()}
    return dict.fromkeys(dict(record.stopped), STOPPED) | {
        ref: expired_health(failed=outcome is Outcome.FAILED)
        for ref, outcome in ended.items()
        if outcome is not Outcome.DELETED
    }


def _health(app: App, ref: Ref, reader: Reader) -> Health:
    live = reader.objects.get(ref)
    if live is None:
        reason = reader.unread.get((ref.kind, ref.namespace))
        return Health(State.UNKNOWN, reason) if reason else Health(State.MISSING)
    owner = app.policy.tracking.owner(ref, live)
    if owner not in ("", app.instance) and ref.kind not in kinds.CONTAINERS:
        return Health(State.MISSING, f"{describe_instance(owner)} has taken it over")
    return health_of(live) or Health(State.HEALTHY)
