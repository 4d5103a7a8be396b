"""Take the snapshot that some goals call for, and have the planner decide on it."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import partial

from ebbtide.engine import records
from ebbtide.engine.children import forecast_children
from ebbtide.engine.creations import try_creations
from ebbtide.engine.judge import Judge
from ebbtide.engine.narrowing import Narrowing, stamped
from ebbtide.engine.outcomes import read_outcomes
from ebbtide.engine.reader import Reader, read_refs
from ebbtide.engine.survey import for_removal, survey
from ebbtide.engine.trials import prove, try_update
from ebbtide.health import State
from ebbtide.kube import Client
from ebbtide.kube.listing import as_it_is
from ebbtide.model import kinds
from ebbtide.model.app import App, Delete
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.objects import owner_uids, ref_of, version_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.rules import Rule
from ebbtide.model.snapshot import Progress, Snapshot
from ebbtide.model.tracking import Tracking, is_ebbtide
from ebbtide.needs.declared import DELETE_AFTER, DEPENDS_ON, named_in
from ebbtide.plan.changing.changes import Change, Verb, compare
from ebbtide.plan.changing.handover import autoscaled, giving_up_replicas
from ebbtide.plan.changing.jobs import departed_jobs, tombstones
from ebbtide.plan.changing.recreation import may_be_immutable, permitted, reruns
from ebbtide.plan.changing.sharing import wanted_changes
from ebbtide.plan.goals.goal import Goal
from ebbtide.plan.goals.resolve import resolve
from ebbtide.plan.order.hook_runs import deletable_hooks, hooks_to_run
from ebbtide.plan.order.resuming import runs_of, vanished_hooks
from ebbtide.plan.planner import Decision, decide
from ebbtide.plan.removing.targets import choose_targets
from ebbtide.plan.state import PlanningState
from ebbtide.tasks import gather

_NAME = re.compile(r"[a-z0-9.-]+")
_FEW = 4  # Objects of one kind. A small app may share its namespace with thousands.


async def observe(
    client: Client,
    goals: Sequence[Goal],
    discovery: Discovery,
    judge: Judge,
    progress: Callable[[], Progress] = Progress,
    earlier: Snapshot | None = None,
    *,
    cached: bool = False,
) -> Decision:
    decision = await _observe(client, goals, discovery, judge, progress, earlier, cached=cached)
    rules = goals[0].rules if goals else ()
    children = await forecast_children(client, decision, judge.children, partial(plan_deletion, rules))
    return decide(goals, replace(decision.state.snapshot, children=children)) if children else decision


async def plan_deletion(rules: Sequence[Rule], client: Client, apps: Sequence[App]) -> Decision:
    """What deleting the apps would do, short of what their child Applications have."""
    discovery, stored = await client.discover(), await records.read_all(client, apps)
    goals = resolve(
        list(map(Delete, apps)), discovery, {name: each.record for name, each in stored.items()}, rules
    )
    return await _observe(client, goals, discovery, Judge())


async def _observe(
    client: Client,
    goals: Sequence[Goal],
    discovery: Discovery,
    judge: Judge,
    progress: Callable[[], Progress] = Progress,
    earlier: Snapshot | None = None,
    *,
    cached: bool = False,
) -> Decision:
    only_removes = all(goal.deleting and not goal.hooks for goal in goals)
    has_rules = any(goal.app.rules or goal.record.rules or goal.app.policy.rules for goal in goals)
    keep = for_removal(earlier.objects if earlier else {}, has_rules=has_rules) if only_removes else as_it_is
    before, reader = progress(), Reader(client, discovery, keep, cached=cached)
    await read_own(reader, goals)
    await _read_context(reader, goals)
    tracking = goals[0].app.policy.tracking if goals else Tracking()
    snapshot = Snapshot(discovery, reader.objects, reader.unread, tracking=tracking)
    containers = _containers_at_stake(goals, snapshot)
    snapshot = await _with_other_apps(reader, goals, snapshot, containers)
    snapshot = await _with_departed_jobs(
        reader, goals, replace(snapshot, autoscaled=autoscaled(goals, snapshot))
    )

    snapshot, changes = await _compare(goals, snapshot, judge)
    pending = [change for ref, change in changes.items() if ref not in before.applied]
    updates = [c for c in pending if c.verb is Verb.UPDATE and c.wanted.resource]
    trials = dict(
        zip((c.ref for c in updates), await gather(try_update(client, c) for c in updates), strict=True)
    )
    doubted = [c for c in updates if may_be_immutable(trials[c.ref].refusal)]

    state = PlanningState(goals, snapshot, changes)
    targets = choose_targets(state)
    # A creation that this operation has begun may have failed, or be waiting for a webhook.
    absent = (change for change in changes.values() if change.verb is Verb.CREATE)
    fresh = [change for change in absent if change.wanted.resource and change.goal.prune] if targets else []
    objections, rivals = await try_creations(client, fresh, targets, snapshot, before.refused)
    snapshot = replace(snapshot, objections=objections, rivals=rivals)

    going = [
        *targets,
        *deletable_hooks(state, hooks_to_run(state, targets)),
        *(hook.ref for goal in goals if goal.deleting for hook, _ in goal.running_hooks()),
        *(change.ref for change in doubted if permitted(change)),
        *(change.ref for change in pending if reruns(change)),
        *(ref for goal in goals for ref in _unfinished(goal)),
    ]
    if going and cached and not all(goal.app.policy.comparing for goal in goals):
        # Nothing is deleted on the cache's word alone.
        return await _observe(client, goals, discovery, judge, progress, earlier)
    if going:
        await survey(reader, goals, going, has_rules=has_rules)
        if (more := _containers_at_stake(goals, snapshot)) != containers:
            snapshot = await _with_other_apps(reader, goals, snapshot, more)

    proofs: dict[Ref, ApiError | None] = {}
    unproved: list[Change] = doubted
    while True:
        proofs |= zip(
            (c.ref for c in unproved), await gather(prove(client, c) for c in unproved), strict=True
        )
        # An apply that began meanwhile may show in the lists, but a wait that ended meanwhile may not.
        seen = replace(progress(), ready=before.ready, deleted=before.deleted)
        decision = decide(goals, replace(snapshot, trials=trials, proofs=proofs, progress=seen), changes)
        unproved = [change for change in decision.recreated if change.ref not in proofs]
        if not unproved:
            return decision


async def _with_departed_jobs(reader: Reader, goals: Sequence[Goal], snapshot: Snapshot) -> Snapshot:
    unseen = [
        *((w.ref, run.uid) for g in goals for w, run in departed_jobs(g, reader.objects) if not run.outcome),
        *(pair for goal in goals for pair in vanished_hooks(goal, snapshot)),
    ]
    outcomes, expired = await read_outcomes(reader.client, unseen), {}
    for ref, tombstone, outcome in list(tombstones(goals, reader.objects, outcomes)):
        reader.objects[ref], expired[ref] = tombstone, outcome
    return replace(snapshot, outcomes=outcomes, expired=expired)


async def _compare(
    goals: Sequence[Goal], snapshot: Snapshot, judge: Judge
) -> tuple[Snapshot, dict[Ref, Change]]:
    """Scripts are slow, so only an object that differs is asked what of it to ignore."""
    changes = wanted_changes(goals, snapshot)
    judged = set(
        filter(
            judge.overrides,
            {hook.ref.kind for goal in goals for hook in goal.hooks} | {ref.kind for ref in changes},
        )
    )
    healthy, ignored = {}, {}
    for ref, change in changes.items():
        if change.live and ref.kind in judged and (health := await judge.health(change.live)):
            healthy[ref] = health.state is State.HEALTHY
        if change.verb is Verb.UPDATE and (paths := await judge.ignored(ref, change.body)):
            ignored[ref] = paths
    failed = {
        ref
        for goal in goals
        for hook, _ in goal.running_hooks()
        if hook.generate_name and hook.ref.kind in judged
        for ref, obj in list(runs_of(goal, hook, snapshot))
        if (health := await judge.health(obj)) and health.state is State.DEGRADED
    }
    snapshot = replace(snapshot, judged=judged, healthy=healthy, failed_hooks=failed, ignored=ignored)
    return snapshot, changes | {
        ref: compare(changes[ref].goal, changes[ref].wanted, snapshot) for ref in ignored
    }


async def read_own(reader: Reader, goals: Sequence[Goal]) -> None:
    """Everything that the apps want, have or name: one list for each kind and namespace."""
    versions = {w.ref: version_of(w.body) for goal in goals for w in (*goal.hooks, *goal.objects.values())}
    named = (
        ref
        for goal in goals
        for wanted in goal.objects.values()
        for key in (DEPENDS_ON, DELETE_AFTER)
        for ref in named_in(wanted.body, key)[0]
    )
    others = [*named, *(ref for goal in goals for ref in goal.recorded)]
    if not all(goal.app.policy.routine for goal in goals):
        places = {ref.namespace for ref in versions} | {goal.app.home for goal in goals}
        others += [kinds.NAMESPACE.ref("", name) for name in sorted(places - {""})]
    # A list also finds what has the app's stamp and is in no record, and the earlier runs of its hooks.
    # Where the cache spares the list, its index finds them.
    by_name = all(goal.app.policy.watched and not goal.hooks for goal in goals)
    wanted = dict.fromkeys(others, "") | versions
    places_listed = {ref[:2] for ref in wanted}
    found = (ref for ref in stamped(reader.client.cache, goals) if ref[:2] in places_listed)
    await read_refs(reader, dict.fromkeys(found, "") | wanted, _FEW if by_name else 0)


async def _read_context(reader: Reader, goals: Sequence[Goal]) -> None:
    """What bears on a wanted object: a claim's class, a custom resource's controller, an autoscaler."""
    wanted = [each for goal in goals for each in (*goal.objects.values(), *goal.hooks)]
    context: set[Kind] = set()
    if any(each.ref.kind == kinds.CLAIM for each in wanted):
        context |= {kinds.STORAGE_CLASS, kinds.VOLUME}
    if any(
        not each.ref.kind.built_in and not reader.objects.get(each.ref, {}).get("status") for each in wanted
    ) and (
        any(each.wave or each.hook or named_in(each.body, DEPENDS_ON)[0] for each in wanted)
        or any(goal.app.rules for goal in goals)
    ):
        context |= {*kinds.RBAC, kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET}
    resources = filter(None, map(reader.discovery.find, context))
    if context:
        await Narrowing(reader, goals).read(dict.fromkeys(resources, True))
    scaled = {ref.namespace for _, ref in giving_up_replicas(goals, reader.objects)}
    if scaled and (autoscalers := reader.discovery.find(kinds.AUTOSCALER)):
        await reader.read_kind(autoscalers, scaled)


def _containers_at_stake(goals: Sequence[Goal], snapshot: Snapshot) -> set[Ref]:
    """The Namespaces and CRDs that may go: the apps' own, and any that have an owner."""
    recorded, ours = {ref for goal in goals for ref in goal.recorded}, {goal.app.instance for goal in goals}
    return {
        ref
        for ref, obj in snapshot.objects.items()
        if ref.kind in kinds.CONTAINERS
        and (ref in recorded or snapshot.owner(ref) in ours or owner_uids(obj))
    }


async def _with_other_apps(
    reader: Reader, goals: Sequence[Goal], snapshot: Snapshot, containers: Set[Ref]
) -> Snapshot:
    """Other apps matter only where one has stamped an object of these, or may share a container that goes."""
    ours = {goal.app.instance for goal in goals}
    refs = [
        ref for goal in goals for ref in (*goal.objects, *goal.recorded, *(hook.ref for hook in goal.hooks))
    ]
    others = set(map(snapshot.owner, refs)) - ours - {""}
    removing = any(
        goal.deleting or (goal.prune and set(goal.recorded).difference(goal.objects)) for goal in goals
    )
    if removing or others:
        try:
            stored = await records.find_concerned(reader, others, containers if removing else ())
            snapshot = replace(
                snapshot, records={name: records.decode(secret) for name, secret in stored.items()}
            )
        except EbbtideError as error:
            snapshot = replace(snapshot, records=None, records_error=str(error))
    if not all(map(is_ebbtide, others)):
        snapshot = replace(snapshot, argo_apps=await _argo_instances(reader, goals, others))
    return snapshot


async def _argo_instances(reader: Reader, goals: Sequence[Goal], instances: Set[str]) -> Set[str] | None:
    """Those of the instance names that an Application may use, or None if that cannot be read."""
    known = {name for name in instances if any(goal.app.policy.neighbours.exists(name) for goal in goals)}
    resource = reader.discovery.find(kinds.APPLICATION) if known != instances else None
    names = {name.rpartition("_")[2] for name in instances - known}
    fields = f"metadata.name={names.pop()}" if len(names) == 1 and all(map(_NAME.fullmatch, names)) else ""
    try:
        found = map(
            ref_of, await reader.client.list(resource, metadata_only=True, fields=fields) if resource else ()
        )
    except ApiError:
        return None
    return known | {name for ref in found for name in (ref.name, f"{ref.namespace}_{ref.name}")}


def _unfinished(goal: Goal) -> Iterable[Ref]:
    """Where the remains of an operation that was cut short may be."""
    record = goal.record
    return goal.recorded if record.leaving or record.owes else ()
