"""Automated sync: whether to start one, and of what. Pure."""

from dataclasses import dataclass
from datetime import datetime

from ebbtide.argo.application import AUTOMATED_RETRY, Application
from ebbtide.argo.status import listed, one_or_many, same_sources
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.model import kinds
from ebbtide.model.applications import listed_ref
from ebbtide.model.objects import Obj, every, number, table, tables, text, texts
from ebbtide.model.options import Options
from ebbtide.model.refs import Kind, Ref
from ebbtide.plan.comparison import Compared
from ebbtide.plan.removing.silence import silence

# Added to the `info` of an operation that gave way, and so was no attempt at its revision.
SUPERSEDED = {"name": "Superseded", "value": "superseded by a change to its revision or its Application"}

# In seconds. Healing that is undone again and again slows down, and a quiet spell resets it.
_FIRST_PAUSE, _PAUSE_FACTOR, _LONGEST_PAUSE, _CALM_AFTER = 2, 3, 300, 330


@dataclass(frozen=True, slots=True)
class Verdict:
    operation: Obj | None = None
    error: str = ""
    again_in: float | None = None


def operation_state(application: Application) -> Obj:
    """Release 0.1.0 stored only in the message that an operation awaits a retry, or was superseded."""
    state = table(application.obj, "status.operationState")
    message, operation = text(state, "message"), table(state, "operation")
    if f"; retry {number(state, 'retryCount')} follows in" in message and not state.get("finishedAt"):
        return {**state, "finishedAt": state.get("startedAt")}
    if message.startswith(SUPERSEDED["value"]) and SUPERSEDED not in tables(operation, "info"):
        return {**state, "operation": {**operation, "info": [SUPERSEDED]}}
    return state


def automate(application: Application, comparison: Comparison, now: datetime) -> Verdict:
    automated, resources = application.automated, comparison.resources
    if automated is None or resources is None:
        return Verdict()
    # With ConfigGC=false the comparison still finds the unused config, but only pruning may take it.
    collects = automated.prune or not Options.parse(application.automated_options).off("ConfigGC")
    due = [
        each for each in resources if not each.synced and (not each.extra or (each.collectable and collects))
    ]
    if not due:
        return Verdict()
    if not automated.allow_empty and all(each.extra or each.hook for each in resources):
        return Verdict(
            error="the source is empty, so everything would be pruned; if that is meant, set allowEmpty"
        )
    if comparison.empty_sources and not automated.allow_empty and any(each.extra for each in due):
        return Verdict(error=silence(comparison.empty_sources, is_application=True))

    last = _last_attempt(application)
    if not _was_for(last, application, comparison) or _kinds_have_arrived(last, comparison):
        return Verdict(_operation(application, comparison, {}))
    if last.get("phase") != "Succeeded":
        return Verdict(error=f"the sync to {', '.join(comparison.revisions)} failed: {text(last, 'message')}")

    # Config that was kept while in use goes as soon as it is free, with or without self-healing.
    # So does whatever else a guard kept from the last sync, once the guard no longer holds.
    skipped = skipped_prunes(application)
    garbage = [each for each in due if each.extra and (each.ref.kind in kinds.CONFIG or each.ref in skipped)]
    chosen = due if automated.self_heal else garbage
    return _heal(application, comparison, chosen, now, urgent=chosen == garbage) if chosen else Verdict()


def skipped_prunes(application: Application) -> set[Ref]:
    """What the last operation was asked to prune, and left."""
    last = table(application.obj, "status.operationState")
    sync = table(last, "operation.sync")
    return {
        listed_ref(each)
        for each in (
            tables(last, "syncResult.resources") if sync.get("prune") and not sync.get("dryRun") else ()
        )
        if each.get("status") == "PruneSkipped"
    }


def lacked_kinds(state: Obj) -> set[tuple[Kind, str]]:
    """The kinds, with their versions, for lack of which an operation could not start."""
    return {
        (listed_ref(each).kind, text(each, "version"))
        for each in tables(state, "syncResult.resources")
        if each.get("status") == "SyncFailed" and not each.get("hookPhase")
    }


def _kinds_have_arrived(state: Obj, comparison: Comparison) -> bool:
    lacked = {kind for kind, _ in lacked_kinds(state)}
    return bool(lacked) and lacked.isdisjoint(comparison.unserved)


def request_changed(operation: Obj, application: Application) -> bool:
    """Whether automation would no longer ask for one of its own operations in those words."""
    automated = application.automated
    return (
        automated is None
        or bool(table(operation, "sync").get("prune")) != automated.prune
        or texts(operation, "sync.syncOptions") != application.automated_options
        or tables(operation, "info") not in ([], _info(application))
    )


def _last_attempt(application: Application) -> Obj:
    """A dry run, or a user's own objects or files, is no attempt at the revision. The history stands in."""
    last = operation_state(application)
    sync, automated = table(last, "operation.sync"), table(last, "operation.initiatedBy").get("automated")
    if (
        last
        and not sync.get("dryRun")
        and (automated or not (sync.get("resources") or sync.get("manifests")))
    ):
        return last
    history = tables(application.obj, "status.history")
    result = {"managedNamespaceMetadata": application.namespace_metadata, **history[-1]} if history else {}
    return {"phase": "Succeeded", "syncResult": result}


def _was_for(last: Obj, application: Application, comparison: Comparison) -> bool:
    operation = table(last, "operation")
    result = table(last, "syncResult") or table(operation, "sync")
    return (
        listed(result, "revision") == comparison.revisions
        and same_sources(listed(result, "source"), comparison.sources)
        and same_sources([table(result, "managedNamespaceMetadata")], [application.namespace_metadata])
        and SUPERSEDED not in tables(operation, "info")
        and not (table(operation, "initiatedBy").get("automated") and request_changed(operation, application))
    )


def _heal(
    application: Application, comparison: Comparison, chosen: list[Compared], now: datetime, *, urgent: bool
) -> Verdict:
    last = table(application.obj, "status.operationState")
    selection = [{key: value for key, value in each.ref.to_dict().items() if value} for each in chosen]
    quiet = (now - datetime.fromisoformat(text(last, "finishedAt") or now.isoformat())).total_seconds()
    attempts = number(last, "operation.sync.autoHealAttemptsCount")
    if quiet > _CALM_AFTER or (urgent and selection != every(last, "operation.sync.resources")):
        attempts = 0
    pause = min(_FIRST_PAUSE * _PAUSE_FACTOR ** min(attempts - 1, 10), _LONGEST_PAUSE) if attempts else 0
    if pause and quiet < pause:
        return Verdict(again_in=pause - quiet)
    return Verdict(
        _operation(application, comparison, {"resources": selection, "autoHealAttemptsCount": attempts + 1})
    )


def _operation(application: Application, comparison: Comparison, particulars: Obj) -> Obj:
    assert application.automated is not None
    sync = {
        **one_or_many(application, "revision", comparison.revisions),
        **one_or_many(application, "source", comparison.sources),
        **({"prune": True} if application.automated.prune else {}),
        **({"syncOptions": options} if (options := application.automated_options) else {}),
        **particulars,
    }
    retry = AUTOMATED_RETRY if application.retry is None else application.retry
    return {"initiatedBy": {"automated": True}, "info": _info(application), "retry": retry, "sync": sync}


def _info(application: Application) -> list[Obj]:
    """An operation has no field for its destination, and a new one deserves a new attempt."""
    place = application.destination
    return [{"name": "Destination", "value": f"{place.name or place.server} {place.namespace}".strip()}]
