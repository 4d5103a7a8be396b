"""How each of an app's objects stands against its source."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ebbtide.model.annotations import ignores_extraneous
from ebbtide.model.objects import Obj, labels_of, owner_uids
from ebbtide.model.refs import Ref
from ebbtide.model.tracking import TRACKING_ID
from ebbtide.plan.changing.changes import Change, Verb
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.hooks import is_hook, wave_of
from ebbtide.plan.ownership import extras, other_owner
from ebbtide.plan.planner import Decision


@dataclass(frozen=True, slots=True)
class Compared:
    ref: Ref
    api_version: str
    live: Obj | None = field(repr=False)
    synced: bool
    wave: int = 0
    hook: bool = False
    extra: bool = False  # The object is no longer in the source.
    collectable: bool = False  # Config that the plan removes even without pruning.
    users: tuple[Ref, ...] = ()  # What keeps extra config from being collected.
    rival: str = ""  # Another live app that has it.
    confirm: bool = False  # Removing the object needs confirmation.


def compared(decision: Decision, goal: Goal) -> Iterator[Compared]:
    state, deletions = decision.state, set(decision.plan.deletions)
    stopped = dict(goal.record.stopped)
    for ref, change in state.changes.items():
        if change.wanted.tracked:
            rival = other_owner(goal, ref, state.snapshot)
            version, wave = change.body["apiVersion"], change.wanted.wave
            yield Compared(
                ref,
                version,
                change.live,
                _is_synced(change) and ref not in stopped,
                wave,
                rival=rival,
                confirm=_confirm(goal, change.live),
            )
    for ref in extras(goal, state.snapshot):
        live = state.snapshot.objects[ref]
        if ref in state.unconcerned or (owner_uids(live) and ref not in goal.recorded):
            continue
        hook = is_hook(live)  # As in Argo CD, even one that has left the source is no drift.
        expected = ignores_extraneous(live)
        users = tuple(state.in_use.get(ref, ()))
        synced = hook or expected or bool(users)
        yield Compared(
            ref,
            live["apiVersion"],
            live,
            synced,
            wave_of(live),
            hook,
            not hook,
            ref in deletions,
            users,
            confirm=_confirm(goal, live),
        )


def _is_synced(change: Change) -> bool:
    """Taking an object over from another tool changes nothing in it, and is no reason to sync."""
    if change.verb is Verb.KEEP or change.live is None or change.verb is Verb.CREATE:
        return change.verb is Verb.KEEP
    # As in Argo CD, an object that is tracked by label need not be written to be tracked by annotation.
    label = change.goal.app.policy.tracking.label_key
    allowed = {(f"metadata.annotations.{TRACKING_ID}", "added"), (f"metadata.labels.{label}", "removed")}
    made = {(d.path, "added" if d.old is None else "removed" if d.new is None else "") for d in change.diff}
    return made <= (allowed if labels_of(change.live).get(label) else set())


def _confirm(goal: Goal, live: Obj | None) -> bool:
    return live is not None and "confirm" in map(goal.options_of(live).get, ("Prune", "Delete"))
