"""RollingSync: where each Application stands, and which may sync next. Pure."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from ebbtide.argo.application import AUTOMATED_RETRY, ROLLOUT_USER, Application
from ebbtide.argo.sets.strategy import Strategy, step_of
from ebbtide.argo.status import is_current, listed, one_or_many, same_sources
from ebbtide.argo.values import moment
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, dig, labels_of, table, tables, text, texts
from ebbtide.model.options import Options

HEAL_AFTER = 5.0  # Seconds. Something that keeps undoing a sync is not answered any faster.

_CONFIG = {kind.name for kind in kinds.CONFIG}


class Stage(StrEnum):
    WAITING = "Waiting"
    PENDING = "Pending"
    PROGRESSING = "Progressing"
    HEALTHY = "Healthy"


@dataclass(frozen=True, slots=True)
class Entry:
    """One item of `status.applicationStatus`."""

    name: str
    step: int  # -1 for an app in no step, which is never synced.
    stage: Stage
    revisions: tuple[str, ...]
    message: str
    since: str
    wants_sync: bool = False  # Worked out afresh by `standing`, and not stored.

    @classmethod
    def read(cls, item: Obj) -> "Entry":
        stage = Stage(item["status"]) if item.get("status") in list(Stage) else Stage.WAITING
        revisions, since = tuple(texts(item, "targetRevisions")), text(item, "lastTransitionTime")
        return cls(text(item, "application"), -1, stage, revisions, text(item, "message"), since)

    def to_dict(self) -> Obj:
        return {
            "application": self.name,
            "step": str(self.step),
            "status": self.stage.value,
            "targetRevisions": list(self.revisions),
            "message": self.message,
            "lastTransitionTime": self.since,
        }

    def moved(self, stage: Stage, message: str, now: str) -> "Entry":
        since = self.since if stage is self.stage else now
        return Entry(self.name, self.step, stage, self.revisions, message, since)


def standing(
    appset: Obj,
    strategy: Strategy,
    wanted: Mapping[str, Obj],
    live: Mapping[str, Application],
    outdated: Set[str],
    now: str,
) -> list[Entry]:
    """An entry for each wanted app. `outdated` are those whose spec is about to be rewritten."""
    known = {entry.name: entry for entry in map(Entry.read, tables(appset, "status.applicationStatus"))}
    entries = []
    for name, manifest in wanted.items():
        entry = known.get(name) or Entry(name, -1, Stage.WAITING, (), "", now)
        entry = replace(
            entry, step=step_of(strategy.steps, labels_of(manifest)) or -1, since=entry.since or now
        )
        application = live.get(name)
        if application is None or application.deleting:
            entries.append(entry.moved(Stage.WAITING, "it has yet to be created", now))
        elif name in outdated or not is_current(application):
            entries.append(entry.moved(Stage.WAITING, "its spec has changed", now))
        else:
            entries.append(_advanced(entry, application, now))
    return entries


def current_step(entries: Iterable[Entry]) -> int:
    """The first step that is not all Healthy, or 0."""
    return min((e.step for e in entries if e.step > 0 and e.stage is not Stage.HEALTHY), default=0)


def due(strategy: Strategy, entries: list[Entry], live: Mapping[str, Application]) -> list[Entry]:
    """The entries that may become Pending, as far as their statuses tell."""
    number = current_step(entries)
    if not number or strategy.rollout_problems:
        return []
    members = [entry for entry in entries if entry.step == number]
    stages = Counter(entry.stage for entry in members)
    room = (
        strategy.steps[number - 1].capacity(len(members)) - stages[Stage.PENDING] - stages[Stage.PROGRESSING]
    )
    ready = [e for e in members if e.wants_sync and not live[e.name].obj.get("operation")]
    return ready[: max(room, 0)]


def pending(entry: Entry, now: str) -> Entry:
    return entry.moved(Stage.PENDING, "its turn has come, and a sync has been requested", now)


def operation(entry: Entry, application: Application) -> Obj:
    """Pinned to the revisions that the steps before it were healthy at."""
    policy = application.policy
    sync = {
        **one_or_many(application, "revision", entry.revisions),
        **one_or_many(application, "source", application.sources),
        **({"prune": True} if policy and policy.prune else {}),
        **({"syncOptions": options} if (options := application.automated_options) else {}),
    }
    return {
        "initiatedBy": {"username": ROLLOUT_USER, "automated": True},
        "info": _info(entry),
        "retry": AUTOMATED_RETRY if application.retry is None else application.retry,
        "sync": sync,
    }


def has_begun(entry: Entry, application: Application) -> bool:
    """Whether the latest operation is the one that this Pending entry asked for."""
    latest = table(application.obj, "status.operationState.operation")
    return (
        latest.get("info") == _info(entry)
        and tuple(listed(latest.get("sync"), "revision")) == entry.revisions
        and same_sources(listed(latest.get("sync"), "source"), application.sources)
    )


def needs_mending(application: Application) -> bool:
    """Whether automation would sync the app again at the same revision: to heal it, or to collect config."""
    policy = application.policy
    if policy is None or application.obj.get("operation"):
        return False
    if text(application.obj, "status.sync.status") == "Synced":  # A Synced app may list ignored objects.
        return False
    collects = policy.prune or Options.parse(application.automated_options).on("ConfigGC")
    return any(
        (collects and not each.get("group") and each.get("kind") in _CONFIG)
        if each.get("requiresPruning")
        else policy.self_heal
        for each in tables(application.obj, "status.resources")
        if each.get("status") == "OutOfSync"
    )


def _queued(entry: Entry, now: str) -> Entry:
    waiting = entry.moved(Stage.WAITING, "it is OutOfSync, and waits for its turn", now)
    return replace(waiting, wants_sync=True)


def _advanced(entry: Entry, application: Application, now: str) -> Entry:
    obj = application.obj
    sync, health = text(obj, "status.sync.status"), text(obj, "status.health.status")
    revisions = tuple(listed(dig(obj, "status.sync"), "revision"))
    if revisions and revisions != entry.revisions:  # A repository that fails says nothing of its revision.
        entry = replace(entry, revisions=revisions, stage=Stage.WAITING, since=now)
    elif entry.stage is Stage.HEALTHY and needs_mending(application) and _age(entry, now) >= HEAL_AFTER:
        entry = replace(entry, stage=Stage.WAITING, since=now)
    if entry.stage is Stage.HEALTHY or (entry.stage is Stage.PENDING and not has_begun(entry, application)):
        return entry
    if (sync, health) == ("Synced", "Healthy") and not obj.get("operation"):
        return entry.moved(Stage.HEALTHY, "it is Synced and Healthy", now)
    if entry.stage is Stage.WAITING and sync != "Synced":
        unknown = "it cannot be compared: " + "; ".join(texts(obj, "status.conditions.message"))[:200]
        return _queued(entry, now) if sync == "OutOfSync" else entry.moved(Stage.WAITING, unknown, now)
    if obj.get("operation"):
        return entry.moved(Stage.PROGRESSING, "it is syncing", now)
    if text(obj, "status.operationState.phase") in ("Failed", "Error") and sync != "Synced":
        reason = text(obj, "status.operationState.message")[:200]
        return entry.moved(Stage.PROGRESSING, f"its sync failed: {reason}", now)
    if needs_mending(application) and _age(entry, now) >= HEAL_AFTER:
        return _queued(entry, now)
    return entry.moved(Stage.PROGRESSING, f"it is {sync} and {health}", now)


def _age(entry: Entry, now: str) -> float:
    since = moment(entry.since)
    return (datetime.fromisoformat(now) - since).total_seconds() if since else HEAL_AFTER


def _info(entry: Entry) -> list[Obj]:
    return [{"name": "Reason", "value": f"its turn in the set's RollingSync came at {entry.since}"}]
