"""Where a hook stands when its operation is planned again, after a restart or in mid-run."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.applications import result_subject
from ebbtide.model.objects import Obj, annotation, ref_of, table, terminating, text, uid_of, with_metadata
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.model.tracking import phase_in_name
from ebbtide.plan.changing.jobs import expires, is_of_this_try, outcome_of
from ebbtide.plan.goals.goal import Desired, Goal
from ebbtide.plan.goals.hooks import SCRATCH, Phase, is_hook

# This annotation is written with the hook, so it holds even if the process dies before the record is saved.
HOOK_RUN = "ebbtide.dev/hook-run"


class StartedRun(NamedTuple):
    """A run of a hook that must not be started again."""

    uid: str
    succeeded: bool = False
    failure: str = ""
    ref: Ref | None = None  # Where another program has generated its name.


def run_key(goal: Goal, ref: Ref, phase: Phase) -> str:
    return f"{_run_name(goal, phase)} {ref.key}"


def marked(goal: Goal, hook: Desired, phase: Phase, *, scratch: bool) -> Obj:
    annotations = {**table(hook.body, "metadata.annotations"), HOOK_RUN: _run_name(goal, phase)}
    if scratch and hook.hook and (mark := hook.hook.scratch_mark(goal.suffix)):
        annotations[SCRATCH] = mark
    return with_metadata(hook.body, annotations=annotations)


def runs_of(goal: Goal, hook: Desired, snapshot: Snapshot) -> Iterator[tuple[Ref, Obj]]:
    """The app's live runs of the hook."""
    for ref in _made_by(
        goal, hook, snapshot.owned_by(goal.app.instance) if hook.generate_name else [hook.ref]
    ):
        if snapshot.owner(ref) == goal.app.instance and is_hook(snapshot.objects[ref]):
            yield ref, snapshot.objects[ref]


def _made_by(goal: Goal, hook: Desired, refs: Iterable[Ref]) -> Iterator[Ref]:
    """The runs of `db-migrate-` are not those of `db-`."""
    longer = [other for other in goal.hooks if len(other.generate_name) > len(hook.generate_name)]
    others = (
        [*longer, *(other for other in goal.hooks if not other.generate_name)] if hook.generate_name else []
    )
    return (ref for ref in filter(hook.made, refs) if not any(other.made(ref) for other in others))


def is_inherited(goal: Goal, run: Obj) -> bool:
    """Whether a controller that marks no runs, such as Argo CD's, started it for this very operation."""
    return not annotation(run, HOOK_RUN) and is_of_this_try(goal, run)


def adopted(goal: Goal, hook: Desired, snapshot: Snapshot) -> Iterator[Ref]:
    """The live runs of the hook that belong to this operation, whichever process started them."""
    for ref, obj in runs_of(goal, hook, snapshot):
        if is_inherited(goal, obj) or annotation(obj, HOOK_RUN).startswith(f"{goal.suffix} "):
            yield ref


def _reported(goal: Goal, hook: Desired, phase: Phase) -> tuple[Ref, Outcome] | None:
    """The run that the operation's status lists."""
    listed = {
        result_subject(ref, namespaced=bool(hook.ref.namespace)): outcome
        for (ref, title), outcome in goal.app.policy.reported.items()
        if title == phase.title
    }
    return next(((ref, listed[ref]) for ref in _made_by(goal, hook, listed)), None)


def _inherited(goal: Goal, hook: Desired, phase: Phase, snapshot: Snapshot) -> Obj | None:
    runs = runs_of(goal, hook, snapshot) if goal.app.policy.resumed_from else ()
    found = (obj for _, obj in runs if is_inherited(goal, obj) and _phase_of(goal, hook, obj) is phase)
    return max(found, key=_created, default=None)


def _phase_of(goal: Goal, hook: Desired, run: Obj) -> Phase:
    """The phase of a run. Where nothing tells, the first is taken, which can repeat a run but skips none."""
    assert hook.hook is not None
    ref, phases = ref_of(run), sorted(hook.hook.phases)
    if named := [phase for phase in phases if phase.title.lower() == phase_in_name(ref, run)]:
        return named[0]
    listed = {p: found[1] for p in phases if (found := _reported(goal, hook, p)) and found[0] == ref}
    last = max(listed, default=phases[0])
    # The status may be one step behind: what is still running is not the run that it saw end.
    if listed.get(last) and ref.kind in kinds.RUN_TO_COMPLETION and not outcome_of(run):
        return next((phase for phase in phases if phase > last), last)
    return last


def _created(obj: Obj) -> str:
    return text(obj, "metadata.creationTimestamp")


def begun(goal: Goal, hook: Desired, phase: Phase, snapshot: Snapshot) -> StartedRun | None:
    """A deletion has no other way to retry, so it alone runs a hook again that has failed."""
    run, live = goal.record.hook_runs.get(run_key(goal, hook.ref, phase)), snapshot.objects.get(hook.ref)
    runs_once = hook.ref.kind in kinds.RUN_TO_COMPLETION or not hook.ref.kind.built_in
    inherited = _inherited(goal, hook, phase, snapshot)
    ref, said = _reported(goal, hook, phase) or (None, Outcome.UNKNOWN)
    ref = ref_of(inherited) if inherited else ref
    if run and run.outcome is Outcome.SUCCEEDED and (live or runs_once):
        return StartedRun(run.uid, succeeded=True, ref=ref)
    if not run and said is Outcome.FAILED:
        return StartedRun(uid_of(inherited or {}), failure="it has failed", ref=ref)
    if not run and said is Outcome.SUCCEEDED and (live or inherited or runs_once):
        return StartedRun(uid_of(inherited or {}), succeeded=True, ref=ref)
    if (live := live or inherited) and (
        live is inherited
        or annotation(live, HOOK_RUN) == _run_name(goal, phase)
        or f"{phase.title} {uid_of(live)}" in goal.record.started_hooks
    ):
        uid, outcome = uid_of(live), outcome_of(live)
        if not terminating(live):
            return None if goal.deleting and outcome is Outcome.FAILED else StartedRun(uid, ref=ref_of(live))
        outcome = outcome if runs_once and outcome else Outcome.DELETED
    elif run and runs_once:
        uid, outcome = run.uid, run.outcome or snapshot.outcomes.get(run.uid, Outcome.UNKNOWN)
    else:  # If the hook exists, a later phase has run it again.
        return StartedRun(run.uid, succeeded=True) if run and live and not terminating(live) else None
    if outcome is Outcome.SUCCEEDED:
        return StartedRun(uid, succeeded=True, ref=ref)
    if outcome is Outcome.FAILED and not goal.deleting:
        return StartedRun(uid, failure="it has failed", ref=ref)
    if outcome is Outcome.UNKNOWN and expires(hook) and not goal.deleting:
        return StartedRun(uid, failure="its TTL has removed it, and nothing shows whether it succeeded")
    return None


def vanished_hooks(goal: Goal, snapshot: Snapshot) -> Iterator[tuple[Ref, str]]:
    """The Jobs, with their UIDs, that this operation started and that went before it saw them end."""
    for hook, phase in goal.running_hooks() if goal.record.hook_runs else ():
        run = goal.record.hook_runs.get(run_key(goal, hook.ref, phase))
        if run and not run.outcome and hook.ref.kind == kinds.JOB and hook.ref not in snapshot.objects:
            yield hook.ref, run.uid


def _run_name(goal: Goal, phase: Phase) -> str:
    return f"{goal.suffix} {phase.title}"
