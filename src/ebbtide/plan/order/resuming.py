"""Where a hook stands when its operation is planned again, after a restart or in mid-run."""

from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, table, terminating, uid_of
from ebbtide.model.record import Outcome
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Snapshot
from ebbtide.plan.changing.jobs import expires, outcome_of
from ebbtide.plan.goals.goal import Goal, Wanted
from ebbtide.plan.goals.hooks import Phase

# It is written along with the hook, so it holds even if the process dies before the record hears of that.
_RUN = "ebbtide.dev/hook-run"


class Begun(NamedTuple):
    """A run of a hook that must not be started again."""

    uid: str
    succeeded: bool = False
    failure: str = ""


def run_key(goal: Goal, ref: Ref, phase: Phase) -> str:
    return f"{_run_name(goal, phase)} {ref.key}"


def marked(goal: Goal, hook: Wanted, phase: Phase) -> Obj:
    annotations = {**table(hook.body, "metadata.annotations"), _RUN: _run_name(goal, phase)}
    return {**hook.body, "metadata": {**hook.body["metadata"], "annotations": annotations}}


def begun(goal: Goal, hook: Wanted, phase: Phase, snapshot: Snapshot) -> Begun | None:
    """A deletion has no other way to retry, so it alone runs a hook again that has failed."""
    run, live = goal.record.hook_runs.get(run_key(goal, hook.ref, phase)), snapshot.objects.get(hook.ref)
    runs_once = hook.ref.kind in (kinds.JOB, kinds.POD) or not hook.ref.kind.built_in
    if run and run.outcome is Outcome.SUCCEEDED and (live or runs_once):
        return Begun(run.uid, succeeded=True)
    if live and (
        annotation(live, _RUN) == _run_name(goal, phase)
        or f"{phase.title} {uid_of(live)}" in goal.record.started_hooks
    ):
        uid, outcome = uid_of(live), outcome_of(live)
        if not terminating(live):
            return None if goal.deleting and outcome is Outcome.FAILED else Begun(uid)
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
