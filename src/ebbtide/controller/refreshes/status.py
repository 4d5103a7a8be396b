"""An Application's `status`, in the shape that other tools read. Pure."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from ebbtide.argo.application import Application
from ebbtide.argo.status import filled, one_or_many
from ebbtide.controller.refreshes.summary import NOTHING, Summary
from ebbtide.health import Health, State, worst
from ebbtide.health.checks import IGNORE_HEALTH
from ebbtide.model.objects import Obj, annotation, every, table, tables, text
from ebbtide.model.plan import Plan
from ebbtide.model.refs import Kind, Ref
from ebbtide.plan.comparison import Compared

LONGEST_MESSAGE = 4000

Target = tuple[list[Obj], list[str]]  # Sources, and their revisions.


@dataclass(frozen=True)
class Comparison:
    """Of an Application's sources with its destination. With no `resources`, it failed."""

    sources: list[Obj]
    revisions: list[str] = field(default_factory=list)
    source_types: list[str] = field(default_factory=list)
    resources: Sequence[Compared] | None = None
    healths: Mapping[Ref, Health] = field(default_factory=dict)
    conditions: Sequence[tuple[str, str]] = ()
    delete_hooks: frozenset[str] = frozenset()  # Their phases.
    plan: Plan | None = None
    fresh_since: float = 0.0  # Its revisions are no older than this time.
    empty_sources: tuple[str, ...] = ()
    contested: str = ""  # What it wants that another app has yet to give up.
    withheld: Sequence[Ref] = ()  # What a guard keeps from being pruned.
    withheld_data: Sequence[Ref] = ()  # The claims whose data is the reason for some of that.
    summary: Summary = NOTHING
    unserved: Set[Kind] = frozenset()  # The kinds of its objects and hooks that the cluster lacks.
    owes: bool = False  # A sync has yet to bring back what it stopped or deleted.

    @property
    def target(self) -> Target:
        return self.sources, self.revisions


def record_comparison(obj: Obj, application: Application, comparison: Comparison, now: str) -> None:
    status, resources = obj.setdefault("status", {}), comparison.resources
    compared_to = {
        "destination": table(application.obj, "spec.destination"),
        **one_or_many(application, "source", comparison.sources),
    }
    if ignored := every(application.obj, "spec.ignoreDifferences"):
        compared_to["ignoreDifferences"] = ignored
    verdict = (
        "Unknown"
        if resources is None
        else "Synced"
        if all(each.synced for each in resources)
        else "OutOfSync"
    )
    status["sync"] = {
        "status": verdict,
        "comparedTo": compared_to,
        **one_or_many(application, "revision", comparison.revisions),
    }
    status["controllerNamespace"] = application.control_namespace
    if resources is None:  # What was last seen of the objects stands.
        status |= Application(obj, "").source_types  # It may rest on a condition that is about to go.
        status.setdefault("health", {"status": State.UNKNOWN.value, "lastTransitionTime": now})
        return
    set_health(status, _app_health(resources, comparison.healths), now)
    # Argo CD leaves a `resourceHealthSource`, which would have its clients ignore the health stored here.
    for name in ("sourceType", "sourceTypes", "resources", "resourceHealthSource"):
        status.pop(name, None)
    status |= one_or_many(application, "sourceType", comparison.source_types)
    status["summary"] = comparison.summary.to_dict()
    if resources:
        status["resources"] = [
            _resource(each, comparison.healths.get(each.ref))
            for each in sorted(resources, key=lambda each: each.ref)
        ]


def awaits_reconciling(obj: Obj) -> bool:
    """Argo CD's CLI and notifications take an operation as over only once `reconciledAt` has caught up."""
    return text(obj, "status.reconciledAt") < text(obj, "status.operationState.finishedAt")


def set_health(status: Obj, state: State, now: str) -> None:
    if text(status, "health.status") != state:
        status["health"] = {"status": state.value, "lastTransitionTime": now}


def _app_health(resources: Sequence[Compared], healths: Mapping[Ref, Health]) -> State:
    objects = [each for each in resources if not each.hook]
    if objects and not any(each.live for each in objects):
        return State.MISSING
    return worst(
        healths[each.ref].state
        for each in resources
        if each.ref in healths and not each.hook and annotation(each.live or {}, IGNORE_HEALTH) != "true"
    )


def identity(ref: Ref, api_version: str) -> Obj:
    fields = {"group": ref.kind.group, "version": api_version.rpartition("/")[2], "kind": ref.kind.name}
    return {**fields, "namespace": ref.namespace, "name": ref.name}


def _resource(each: Compared, health: Health | None) -> Obj:
    health = None if each.hook else health if each.live else Health(State.MISSING)
    # An object marked IgnoreExtraneous is OutOfSync itself, though its Application is not.
    unwanted = each.extra and not each.users
    entry = {
        **identity(each.ref, each.api_version),
        "status": "" if each.hook else "Synced" if each.synced and not unwanted else "OutOfSync",
        "health": health and {"status": health.state.value, "message": health.message[:LONGEST_MESSAGE]},
        "hook": each.hook,
        "syncWave": 0 if each.extra else each.wave,
        "requiresPruning": each.hook or unwanted,
        "requiresDeletionConfirmation": each.confirm,
    }
    return dict(filled(entry))


def set_conditions(obj: Obj, conditions: Iterable[tuple[str, str]], now: str) -> None:
    """Replace them all. One that stands keeps its time."""
    status = obj.setdefault("status", {})
    since = {
        (text(old, "type"), text(old, "message")): old.get("lastTransitionTime")
        for old in tables(status, "conditions")
    }
    pairs = dict.fromkeys((kind, message[:LONGEST_MESSAGE]) for kind, message in conditions)
    status.pop("conditions", None)
    if pairs:
        status["conditions"] = [
            {"type": kind, "message": message, "lastTransitionTime": since.get((kind, message)) or now}
            for kind, message in pairs
        ]


def add_history(obj: Obj, application: Application, state: Obj) -> None:
    status, result = obj["status"], table(state, "syncResult")
    history = tables(status, "history")
    entry = {
        "id": max((old.get("id", 0) for old in history), default=-1) + 1,
        **{key: value for key, value in result.items() if value and key.startswith(("revision", "source"))},
        "deployStartedAt": state["startedAt"],
        "deployedAt": state["finishedAt"],
        "initiatedBy": table(state, "operation.initiatedBy"),
    }
    status.pop("history", None)
    if application.history_limit:
        status["history"] = [*history, entry][-application.history_limit :]
