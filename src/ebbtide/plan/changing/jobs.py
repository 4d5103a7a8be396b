"""A Job with a TTL is meant to go away. The record tells that from its never having run."""

from collections.abc import Iterator, Mapping, Sequence

from ebbtide.health import Health, State, assess
from ebbtide.model import kinds
from ebbtide.model.applications import result_subject
from ebbtide.model.objects import Obj, dig, json_digest, ref_of, terminating, text, uid_of, with_metadata
from ebbtide.model.record import JobRun, Outcome
from ebbtide.model.refs import Ref
from ebbtide.plan.goals.goal import Desired, Goal


def expires(wanted: Desired) -> bool:
    return wanted.ref.kind == kinds.JOB and dig(wanted.body, "spec.ttlSecondsAfterFinished") is not None


def digest_of(wanted: Desired) -> str:
    return json_digest(wanted.body)


def outcome_of(obj: Obj) -> Outcome:
    """The outcome that a run's status gives, even while the run is being deleted."""
    health = assess(with_metadata(obj, deletionTimestamp=None))
    outcomes = {State.HEALTHY: Outcome.SUCCEEDED, State.DEGRADED: Outcome.FAILED}
    return outcomes.get(health.state, Outcome.UNKNOWN) if health else Outcome.UNKNOWN


def is_of_this_try(goal: Goal, obj: Obj) -> bool:
    """Whether the process that began a resumed operation created the object, in the try that is under way."""
    policy, ref = goal.app.policy, ref_of(obj)
    if not policy.resumed_from or text(obj, "metadata.creationTimestamp") < policy.resumed_from:
        return False
    if not policy.retried or (ref.kind in kinds.RUN_TO_COMPLETION and not outcome_of(obj)):
        return True
    return any(result_subject(each, namespaced=bool(ref.namespace)) == ref for each, _ in policy.reported)


def expired_health(*, failed: bool) -> Health:
    if failed:
        return Health(State.DEGRADED, "it failed, and its TTL has removed it")
    return Health(State.HEALTHY, "it has run, and its TTL has removed it")


def departed_jobs(goal: Goal, objects: Mapping[Ref, Obj]) -> Iterator[tuple[Desired, JobRun]]:
    """The Jobs that were started from the manifest as it is now, and have gone or are going."""
    for wanted in goal.objects.values() if goal.record.job_runs or goal.app.policy.reported else ():
        run, live = goal.record.job_runs.get(wanted.ref.key), objects.get(wanted.ref)
        if run is None and was_seen_to_succeed(goal, wanted):  # A status gives no UID.
            run = JobRun(wanted.ref.key, digest_of(wanted), Outcome.SUCCEEDED)
        if run is None or (live and not terminating(live)) or run.digest != digest_of(wanted):
            continue
        if live and uid_of(live) == run.uid:
            outcome = outcome_of(live)
            run = JobRun(run.uid, run.digest, Outcome.DELETED if outcome is Outcome.UNKNOWN else outcome)
        yield wanted, run


def was_seen_to_succeed(goal: Goal, wanted: Desired) -> bool:
    """Whether the status of a resumed operation vouches for a Job that its TTL may since have removed."""
    return expires(wanted) and goal.app.policy.reported.get((wanted.ref, "")) is Outcome.SUCCEEDED


def tombstones(
    goals: Sequence[Goal], objects: Mapping[Ref, Obj], outcomes: Mapping[str, Outcome]
) -> Iterator[tuple[Ref, Obj, Outcome]]:
    """For each Job that finished and was removed, an object to stand in for it, and its outcome.

    One whose end nobody saw counts as done, since running a migration twice is the greater harm.
    """
    for goal in goals:
        for wanted, run in departed_jobs(goal, objects):
            outcome = run.outcome or outcomes.get(run.uid, Outcome.UNKNOWN)
            # Self-healing must not run such a Job again, but a whole sync does: as asked, or as a retry.
            has_run = goal.resumed or was_seen_to_succeed(goal, wanted)
            again = outcome is Outcome.FAILED or (wanted.is_forced and not has_run)
            if outcome is Outcome.DELETED or (again and not goal.app.policy.comparing):
                continue
            ending = {"type": "Failed" if outcome is Outcome.FAILED else "Complete", "status": "True"}
            metadata = {**wanted.body["metadata"], "uid": run.uid}
            yield (
                wanted.ref,
                {**wanted.body, "metadata": metadata, "status": {"conditions": [ending]}},
                outcome,
            )
