"""What each command writes to an Application, as a merge patch. A refusal raises EbbtideError."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ebbtide.argo.application import DELETION_APPROVED
from ebbtide.argo.writes import finalizers as finalizers
from ebbtide.argo.writes import said, start
from ebbtide.cli.applications import reading
from ebbtide.cli.applications.flags import Pattern
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj, dig, table, tables, text


@dataclass(frozen=True)
class Order:
    """A sync as the command line asked for it."""

    prune: bool = False
    dry_run: bool = False
    options: Sequence[str] = ()
    revisions: Mapping[int, str] = field(default_factory=dict)
    force: bool = False
    strategy: str | None = None
    resources: Sequence[Pattern] = ()
    retry_limit: int | None = None
    retry_backoff_duration: str | None = None
    retry_backoff_factor: int | None = None
    retry_backoff_max_duration: str | None = None
    info: Sequence[str] = ()


def sync(app: Obj, order: Order, user: str) -> Obj:
    revisions = revisions_of(app, order.revisions)
    if reading.view(app).automated and not order.dry_run:
        for revision, target in zip(revisions, revisions_of(app, {}), strict=True):
            if revision != target:
                raise EbbtideError(f"cannot sync to {revision} while automated sync follows {target}")
    request: Obj = {
        "prune": order.prune,
        "dryRun": order.dry_run,
        "syncOptions": _options(app, order.options),
        "syncStrategy": {order.strategy or "hook": said({"force": order.force})},
    }
    if order.revisions:
        request |= {"revisions": revisions} if dig(app, "spec.sources") else {"revision": revisions[0]}
    if order.resources:
        request["resources"] = [
            said({key: text(each, key) for key in ("group", "kind", "namespace", "name")})
            for each in reading.selected(app, order.resources)
        ]
        if not request["resources"]:  # An empty list would ask for everything.
            raise EbbtideError("none of its objects matches --resource")
    info = [{"name": name, "value": value} for name, _, value in (item.partition("=") for item in order.info)]
    return start(app, {"sync": said(request), "retry": _retry(app, order), "info": info}, user)


def rollback(app: Obj, entry: int | None, prune: bool, user: str) -> Obj:
    if reading.view(app).automated:
        raise EbbtideError("cannot roll back while automated sync is on, which would undo it")
    history = tables(app, "status.history")
    found = history[-2:-1] if entry is None else [each for each in history if each.get("id", 0) == entry]
    if not found:
        raise EbbtideError(f"its history has no {'earlier sync' if entry is None else f'entry {entry}'}")
    keys = ("sources", "revisions") if found[0].get("sources") else ("source", "revision")
    if not all(map(found[0].get, keys)):
        raise EbbtideError("that entry does not record its source and revision; use `app sync --revision`")
    request = {key: found[0][key] for key in keys}
    request |= {"prune": prune, "syncOptions": _options(app, ()), "syncStrategy": {"apply": {}}}
    return start(app, {"sync": said(request)}, user)


def terminate(app: Obj) -> Obj:
    if not reading.running(app):
        raise EbbtideError("no operation is in progress")
    return {"status": {"operationState": {"phase": "Terminating"}}}


def confirm_deletion(app: Obj, now: datetime) -> Obj:
    """An approval counts only if it is no older than what it approves, whatever this machine's clock says."""
    pending = (
        reading.time(app, path) for path in ("metadata.deletionTimestamp", "status.operationState.startedAt")
    )
    asked = (reading.time(each, "lastTransitionTime") for each in tables(app, "status.conditions"))
    stamp = max([now, *pending, *asked]).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {"metadata": {"annotations": {DELETION_APPROVED: stamp}}}


def revisions_of(app: Obj, chosen: Mapping[int, str]) -> list[str]:
    """One for each source: the chosen one, or else its target."""
    sources = reading.view(app).sources
    if 0 in chosen and len(sources) > 1:
        raise EbbtideError("it has several sources, so use --revisions with --source-positions")
    if chosen and max(*chosen, 1) > len(sources):
        raise EbbtideError(f"it has no source at position {max(*chosen, 1)}")
    return [
        chosen.get(position) or chosen.get(0) or text(source, "targetRevision") or "HEAD"
        for position, source in enumerate(sources, 1)
    ]


def _options(app: Obj, added: Sequence[str]) -> list[str]:
    def name(option: str) -> str:
        return option.partition("=")[0].strip().lower()

    overridden = set(map(name, added))
    return [each for each in reading.view(app).sync_options if name(each) not in overridden] + [*added]


def _retry(app: Obj, order: Order) -> Obj:
    retry = table(app, "spec.syncPolicy.retry")
    backoff = {
        "duration": order.retry_backoff_duration,
        "factor": order.retry_backoff_factor,
        "maxDuration": order.retry_backoff_max_duration,
    }
    limit = {} if order.retry_limit is None else {"limit": order.retry_limit}
    return retry | limit | said({"backoff": table(retry, "backoff") | said(backoff)})
