"""What each app's record must say before a plan runs, and after."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from msgspec import json, structs

from ebbtide.model import kinds
from ebbtide.model.finalizers import added_finalizers
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import Obj, ref_of, table, uid_of
from ebbtide.model.record import JobRun, Record
from ebbtide.model.refs import Ref
from ebbtide.plan.changing import fields
from ebbtide.plan.changing.changes import Change, Verb, reserved
from ebbtide.plan.changing.handover import selector_keys
from ebbtide.plan.changing.jobs import digest_of, expires, outcome_of
from ebbtide.plan.changing.pauses import Pause
from ebbtide.plan.changing.replacing import scaled_to
from ebbtide.plan.changing.succession import successions, with_successors
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.goals.hooks import DELETE_PHASES, SUCCEEDED
from ebbtide.plan.goals.normalise import normalise
from ebbtide.plan.order.hook_runs import helm_digest
from ebbtide.plan.ownership import extras
from ebbtide.plan.removing.leaving import dependants
from ebbtide.plan.removing.removal import Removal
from ebbtide.plan.state import PlanningState

# In bytes. A record must fit in a Secret, so only the run that deleted them can put larger objects back.
REPLACED_BUDGET = 400_000


@dataclass(frozen=True, slots=True)
class Entries:
    """`during` covers all that the plan may write. `after` is what is left once it has succeeded."""

    during: Record
    after: Record | None


def journal(
    state: PlanningState,
    goal: Goal,
    removal: Removal,
    pauses: dict[Ref, Pause],
    spent: Set[Ref],
    runs_hooks: bool,
) -> Entries:
    record, live = goal.record, state.snapshot.objects
    own = removal.by_app.get(goal.app.instance, {})
    # Once the other tool's record has gone, only the journal says what is left.
    inventory = goal.app.policy.inventory
    leaving = {
        uid_of(live[ref]): removal.behind[ref].wave
        for ref, each in own.items()
        if each.propagation != "Orphan" and (inventory or _may_have_dependants(state, ref))
    }
    during = structs.replace(record, leaving=leaving | record.leaving)
    hooks = [hook.ref for hook, _ in goal.running_hooks()]
    if goal.deleting or goal.recovering:
        # Among the leftovers, the app's Namespace would read as one that has left the source.
        namespace = {kinds.NAMESPACE.ref("", goal.app.namespace)}.intersection(goal.app.policy.found)
        objects = record.objects + _besides(record.objects + record.leftovers, namespace)
        wider = _besides(objects, (*goal.recorded, *hooks))
        operation = "delete" if goal.deleting else "sync"
        during = structs.replace(during, objects=objects, leftovers=wider, operation=operation)
        if goal.deleting and hooks:
            during = structs.replace(during, attempt="", hook_suffix=goal.suffix, hook_runs=_hook_runs(goal))
        if inventory and inventory.revision:
            during = structs.replace(during, revision=inventory.revision)
        stays = not goal.deleting or goal.app.policy.idle or (inventory and inventory.journal_stays)
        return Entries(during, during if stays else None)

    changes = state.changes_by_app[goal.app.instance]
    objects = tuple(ref for ref, wanted in goal.objects.items() if wanted.tracked)
    present = [*extras(goal, state.snapshot), *(hook.ref for hook in goal.hooks if _may_linger(hook, hooks))]
    # Earlier runs of hooks, whose names never come again, and what a controller has taken over.
    cleared = (spent - {hook.ref for hook in goal.hooks}) | state.released.keys()
    # What could not be looked for is not forgotten.
    unseen = [ref for ref in goal.recorded if _is_unseen(state, ref)]
    after = Record(
        objects=objects,
        leftovers=_besides(
            objects, (ref for ref in (*present, *unseen) if ref not in own and ref not in cleared)
        ),
        options=tuple(each for each in goal.options.spelt() if not each.startswith("SkipHooks=")),
        rules=goal.app.rules,
        delete_hooks=tuple(_stored(h) for h in goal.hooks if h.hook and h.hook.phases & DELETE_PHASES),
        rewrites={
            ref.key: found for ref in objects if (found := _rewrites(goal, ref, state.changes.get(ref)))
        },
        helm_hooks=helm_digest(goal) if goal.phases else record.helm_hooks,
        job_runs=dict(_job_runs(state, goal)),
        selectors=dict(_selectors(state, goal, applied=True)),
        # A selective sync leaves it to another to bring back what it was not asked about.
        replaced=tuple(old for old in record.replaced if _is_owed(state, goal, ref_of(old))),
    )
    attempt = goal.app.policy.attempt
    writes = record.operation or any(c.verb is not Verb.KEEP or c.wanted.is_forced for c in changes)
    if attempt and (runs_hooks or writes):
        # The controller may die after the sync has ended, and before the Application says so.
        after = structs.replace(after, attempt=attempt, hook_suffix=goal.suffix, hook_runs=_hook_runs(goal))
    elif attempt:  # The record stays as it is.
        after = structs.replace(
            after, attempt=record.attempt, hook_suffix=record.hook_suffix, hook_runs=record.hook_runs
        )
    replaced = {uid_of(old): old for old in record.replaced}
    replaced |= {
        uid_of(c.live): _previous(goal, c.live) for c in changes if c.live and c.verb is Verb.RECREATE
    }
    replaced |= {uid_of(old): old for old in _giving_way(state, goal, removal)}
    during = structs.replace(
        after,
        leftovers=_besides(objects, (*goal.recorded, *present, *hooks)),
        helm_hooks=record.helm_hooks,
        operation="sync",
        revision=goal.revision,
        leaving=during.leaving,
        attempt=attempt or goal.revision,
        hook_suffix=goal.suffix,
        hook_runs=_hook_runs(goal),
        selectors=dict(_selectors(state, goal, applied=False)),
        stopped=tuple((ref, pause.replicas) for ref, pause in pauses.items() if pause.goal is goal),
        replaced=tuple(replaced.values()),
    )
    return Entries(during, after)


def storable(record: Record) -> Record:
    """The record, less the largest of its old objects if they are over budget."""
    kept, size = [], 0
    for length, old in sorted(
        ((len(json.encode(old)), old) for old in record.replaced), key=lambda pair: pair[0]
    ):
        size += length
        if size <= REPLACED_BUDGET:
            kept.append(old)
    return record if len(kept) == len(record.replaced) else structs.replace(record, replaced=tuple(kept))


def _besides(objects: tuple[Ref, ...], refs: Iterable[Ref]) -> tuple[Ref, ...]:
    return tuple(sorted(set(refs).difference(objects)))


def _may_have_dependants(state: PlanningState, ref: Ref) -> bool:
    """The app's own plain objects are found again by their stamp, and rarely own anything."""
    plain = ref.kind in kinds.CONFIG or ref.kind in kinds.RBAC or ref.kind == kinds.SERVICE_ACCOUNT
    if not (plain and state.snapshot.owner(ref)) or state.uid(ref) in state.now.memoised(dependants):
        return True
    return bool(added_finalizers(state.snapshot.objects[ref]))  # A controller may yet add a child.


def _may_linger(hook: Desired, running: list[Ref]) -> bool:
    return not hook.generate_name or (
        hook.ref in running and hook.hook is not None and SUCCEEDED not in hook.hook.policies
    )


def _is_unseen(state: PlanningState, ref: Ref) -> bool:
    broken = any(api.partition("/")[0] == ref.kind.group for api in state.discovery.broken)
    return (
        broken or (ref.kind, ref.namespace) in state.snapshot.unread
    ) and ref not in state.snapshot.objects


def _rewrites(goal: Goal, ref: Ref, change: Change | None) -> tuple[str, ...]:
    if change and change.verb is Verb.KEEP:
        return tuple(drift.digest for drift in change.drift)
    return goal.record.rewrites.get(ref.key, ())


def _hook_runs(goal: Goal) -> dict[str, JobRun]:
    return goal.record.hook_runs if goal.resumed else {}


def _job_runs(state: PlanningState, goal: Goal) -> Iterator[tuple[str, JobRun]]:
    """A Job that the sync writes is noted by that step."""
    for wanted in filter(expires, goal.objects.values()):
        ref, change = wanted.ref, state.changes.get(wanted.ref)
        if change and change.live and change.verb is Verb.KEEP:
            outcome = state.snapshot.expired.get(ref, outcome_of(change.live))
            yield ref.key, JobRun(uid_of(change.live), digest_of(wanted), outcome)
        elif ref.key in goal.record.job_runs:
            yield ref.key, goal.record.job_runs[ref.key]


def _selectors(state: PlanningState, goal: Goal, *, applied: bool) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Until the apply, a key that the manifest has dropped is still the app's to remove."""
    for ref, wanted in goal.objects.items():
        if (change := state.changes.get(ref)) is None:
            keys = set(goal.record.selectors.get(ref.key, ()))
        elif (keys := selector_keys(ref, wanted.body)) and change.live and not applied:
            keys |= selector_keys(ref, change.live) - selector_keys(ref, change.body)
        if keys:
            yield ref.key, tuple(sorted(keys))


def _is_owed(state: PlanningState, goal: Goal, ref: Ref) -> bool:
    return ref in goal.objects and ref not in state.changes and ref not in state.snapshot.objects


def _stored(hook: Desired) -> Obj:
    """The hook as a manifest again, so that each deletion gives it a name of its own."""
    if not hook.generate_name:
        return hook.body
    metadata = {key: value for key, value in hook.body["metadata"].items() if key != "name"}
    return {**hook.body, "metadata": {**metadata, "generateName": hook.generate_name}}


def _giving_way(state: PlanningState, goal: Goal, removal: Removal) -> Iterator[Obj]:
    """What is pruned before its successor is created. A manifest would not bring data back."""
    successors = grouped(
        (old, state.changes[new].body) for new, olds in successions(state, removal).items() for old in olds
    )
    for ref, bodies in successors.items():
        if removal.deletions[ref].goal is goal and ref.kind not in kinds.HOLDING_DATA:
            yield with_successors(_previous(goal, state.snapshot.objects[ref]), bodies)


def _previous(goal: Goal, live: Obj) -> Obj:
    """The manifest that the live object was made from, as far as its managed fields tell, and its UID."""
    owned = fields.owned_by(live, {fields.MANAGER, *fields.earlier_appliers(live)})
    ref = ref_of(live)
    body = normalise(fields.extract(live, owned), ref, live["apiVersion"], goal.app.stamp(ref))
    body["metadata"]["uid"] = uid_of(live)
    if (replicas := scaled_to(live)) is not None:
        body["status"] = {"replicas": replicas}
    if ref.kind == kinds.SERVICE:  # Clients and firewalls know the addresses that it was given.
        given = ("clusterIP", "clusterIPs", "healthCheckNodePort", "ports")
        body["spec"] = table(body, "spec") | {k: v for k, v in table(live, "spec").items() if k in given}
    return reserved(body, live) if ref.kind == kinds.VOLUME else body
