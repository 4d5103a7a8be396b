"""The goals of tidying up after a failed sync."""

from dataclasses import replace

from msgspec import structs

from ebbtide.model import kinds
from ebbtide.model.errors import Origin
from ebbtide.model.need import Up
from ebbtide.model.objects import ref_of, terminating, version_of
from ebbtide.model.options import Options
from ebbtide.model.snapshot import Snapshot
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.onward import Onward
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.goals.hooks import FAILED, Phase
from ebbtide.plan.goals.normalise import normalise


def putting_back(goal: Goal, snapshot: Snapshot) -> Goal:
    """Restore what was deleted for recreation and has no successor, and start what was stopped."""
    objects = {}
    for old in goal.record.replaced:
        ref = ref_of(old)
        live = snapshot.objects.get(ref)
        # Putting a Job back would run it a second time.
        if (live is None or terminating(live)) and ref.kind != kinds.JOB:
            body = normalise(old, ref, old["apiVersion"], goal.app.stamp(ref))
            resource = snapshot.discovery.find(ref.kind, version_of(old))
            objects[ref] = Desired(ref, body, Origin(f"the record of {goal.app}"), resource, Options())
    return replace(_tidying(goal), objects=objects, hooks=(), wait=False)


def failure_hooks(goal: Goal, snapshot: Snapshot) -> Goal:
    """Run the SyncFail hooks, with whatever they cannot start without that the sync never came to."""
    record = structs.replace(goal.record, stopped=(), replaced=())
    failing = replace(
        _tidying(goal), record=record, phases=frozenset({Phase.SYNC_FAIL}), spent=FAILED, wait=True
    )
    hooks = {hook.ref: hook.body for hook, _ in failing.running_hooks()}
    index = ObjectIndex(
        {ref: wanted.body for ref, wanted in goal.objects.items()} | hooks, snapshot.discovery, goal.rules
    )
    needed = Onward(index, lambda need: need.strength.hard and need.up is not Up.NOTHING).reached(hooks)
    absent = {
        ref: wanted for ref, wanted in goal.objects.items() if ref in needed and ref not in snapshot.objects
    }
    return replace(failing, objects=absent)


def _tidying(goal: Goal) -> Goal:
    return replace(goal, recovering=True, prune=False, warnings=(), repeats=())
