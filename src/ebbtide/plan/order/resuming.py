"""Where a hook stands when its operation is planned again, after a restart or in mid-run."""

from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, ref_of, table, terminating, text, uid_of
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing.jobs import expires, outcome_of
from ebbtide.plan.goals.goal import Goal, Wanted
from ebbtide.plan.goals.hooks import SCRATCH, Phase, is_hook

# It is written along with the hook, so it holds even if the process dies before the record hears of that.
_RUN = "ebbtide.dev/hook-run"


class Begun(NamedTuple):
    """A run of a hook that must not be started again."""

    uid: str
    succeeded: bool = False
    failure: str = ""
    ref: Ref | None = None  # Where another program has generated its name.


def run_key(goal: Goal, ref: Ref, phase: Phase) -> str:
    return f"{_run_name(goal, phase)} {ref.key}"


def marked(goal: Goal, hook: Wanted, phase: Phase, *, scratch: bool) -> Obj:
    annotations = {**table(hook.body, "metadata.annotations"), _RUN: _run_name(goal, phase)}
    if scratch and hook.hook and (mark := hook.hook.scratch_mark(goal.suffix)):
        annotations[SCRATCH] = mark
    return {**hook.body, "metadata": {**hook.body["metadata"], "annotations": annotations}}


def runs_of(goal: Goal, hook: Wanted, snapshot: Snapshot) -> Iterator[tuple[Ref, Obj]]:
    """The app's live runs of the hook. Those of `db-migrate-` are not those of `db-`."""
    longer = [other for other in goal.hooks if len(other.generate_name) > len(hook.generate_name)]
    others = (
        [*longer, *(other for other in goal.hooks if not other.generate_name)] if hook.generate_name else []
    )
    for ref in filter(hook.made, snapshot.objects) if hook.generate_name else [hook.ref]:
        ours = snapshot.owner(ref) == goal.app.instance and is_hook(snapshot.objects[ref])
        if ours and not any(other.made(ref) for other in others):
            yield ref, snapshot.objects[ref]


def is_inherited(goal: Goal, run: Obj) -> bool:
    """Whether a controller that marks no runs, such as Argo CD's, started it for this very operation."""
    terms = goal.app.terms
    if not terms.resumed_from or annotation(run, _RUN) or _created(run) < terms.resumed_from:
        return False
    return not terms.retried or (ref_of(run).kind in (kinds.JOB, kinds.POD) and not outcome_of(run))


def _inherited(goal: Goal, hook: Wanted, phase: Phase, snapshot: Snapshot) -> Obj | None:
    """Nothing on such a run names its phase. Taking it for the first can repeat a run, but skips none."""
    if not goal.app.terms.resumed_from or hook.hook is None or phase != min(hook.hook.phases):
        return None
    found = (obj for _, obj in runs_of(goal, hook, snapshot) if is_inherited(goal, obj))
    return max(found, key=_created, default=None)


def _created(obj: Obj) -> str:
    return text(obj, "metadata.creationTimestamp")


def begun(goal: Goal, hook: Wanted, phase: Phase, snapshot: Snapshot) -> Begun | None:
    """A deletion has no other way to retry, so it alone runs a hook again that has failed."""
    run, live = goal.record.hook_runs.get(run_key(goal, hook.ref, phase)), snapshot.objects.get(hook.ref)
    runs_once = hook.ref.kind in (kinds.JOB, kinds.POD) or not hook.ref.kind.built_in
    if run and run.outcome is Outcome.SUCCEEDED and (live or runs_once):
        return Begun(run.uid, succeeded=True)
    inherited = _inherited(goal, hook, phase, snapshot)
    if (live := live or inherited) and (
        live is inherited
        or annotation(live, _RUN) == _run_name(goal, phase)
        or f"{phase.title} {uid_of(live)}" in goal.record.started_hooks
    ):
        uid, outcome = uid_of(live), outcome_of(live)
        if not terminating(live):
            return None if goal.deleting and outcome is Outcome.FAILED else Begun(uid, ref=ref_of(live))
        outcome = outcome if runs_once and outcome else Outcome.DELETED
    elif run and runs_once:
        uid, outcome = run.uid, run.outcome or snapshot.outcomes.get(run.uid, Outcome.UNKNOWN)
    else:  # If it is there, a later phase has run it again.
        return Begun(run.uid, succeeded=True) if run and live and not terminating(live) else None
    if outcome is Outcome.SUCCEEDED:
        return Begun(uid, succeeded=True)
    if outcome is Outcome.FAILED and not goal.deleting:
        return Begun(uid, failure="it has failed")
    if outcome is Outcome.UNKNOWN and expires(hook) and not goal.deleting:
        return Begun(uid, failure="its TTL has removed it, and nothing shows whether it succeeded")
    return None


def vanished_hooks(goal: Goal, snapshot: Snapshot) -> Iterator[tuple[Ref, str]]:
    """The Jobs, with their UIDs, that this operation started and that went before it saw them end."""
    for hook, phase in goal.running_hooks() if goal.record.hook_runs else ():
        run = goal.record.hook_runs.get(run_key(goal, hook.ref, phase))
        if run and not run.outcome and hook.ref.kind == kinds.JOB and hook.ref not in snapshot.objects:
            yield hook.ref, run.uid


def _run_name(goal: Goal, phase: Phase) -> str:
    return f"{goal.suffix} {phase.title}"
