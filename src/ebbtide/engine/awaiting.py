"""Steps that wait: for an object to be ready or gone, or for a kind to be served."""

import asyncio
from contextlib import aclosing

from ebbtide.engine.made import is_left_behind
from ebbtide.engine.run import Run, StepError, back_off
from ebbtide.health import Health, State, assess
from ebbtide.health.status import UNSEEN
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.events import NO_STATUS, WaitCode
from ebbtide.model.objects import (
    Obj,
    conditions,
    kind_of,
    number,
    terminating,
    text,
    texts,
    uid_of,
    version_of,
    with_metadata,
)
from ebbtide.model.plan import Step
from ebbtide.model.refs import Ref

# In seconds: how long an object may take to show any status, and a kind to appear if no time-out is set.
FIRST_STATUS_WITHIN = 15.0
KIND_WITHIN = 300.0

_OUTCOMES = {State.HEALTHY: "ready", State.SUSPENDED: "suspended"}


async def await_ready(run: Run, step: Step) -> str:
    if step.work.finished:
        return "finished"
    try:
        outcome = await _until_ready(run, step)
    except StepError:
        run.diagnosis.ended(step)
        raise
    finally:
        run.diagnosis.pause(step)
    run.diagnosis.ended(step)
    return outcome


async def _until_ready(run: Run, step: Step) -> str:
    assert step.ref is not None
    ref, applied = step.ref, run.applied.get(step.ref)
    uid, generation = uid_of(applied or {}) or step.uid, number(applied, "metadata.generation")
    health, last = None, None
    try:
        async with (
            asyncio.timeout(None) as patience,
            aclosing(run.watcher.follow(run.resource(step), ref, uid)) as states,
        ):
            async for obj in states:
                if obj is None:
                    return await _vanished(run, run.watcher.last_seen.get(uid))
                # The hook's finalizer holds the object until this wait has ended.
                if step.work.releases and terminating(obj):
                    return await _vanished(run, obj)
                if number(obj, "metadata.generation") < generation:
                    continue  # The watch has not caught up with the apply.
                health, last = await run.judge.health(obj), obj
                if step.work.hook:
                    at_work = number(obj, "status.ready") or text(obj, "status.phase") == "Running"
                    (run.busy.add if at_work else run.busy.discard)(step.id)
                if awaited := _report_due(run, step, obj, health):
                    run.diagnosis.ended(step)
                    run.wait(step, awaited, WaitCode.STATUS)
                    patience.reschedule(
                        patience.when() or asyncio.get_running_loop().time() + FIRST_STATUS_WITHIN
                    )
                    continue
                patience.reschedule(None)
                if health is None or await _passes(run, step, obj, health):
                    run.ready.add(ref)
                    return _OUTCOMES[health.state] if health else NO_STATUS
    except TimeoutError:
        if health and last and not health.guess:
            # The controller has had its time, so the script's word stands.
            await _passes(run, step, last, health)
            run.ready.add(ref)
            return "ready"
        missing = "no sign of readiness" if health else "no status"
        run.warn(f"{ref} showed {missing} within {FIRST_STATUS_WITHIN:.0f} s, and was taken as ready")
        run.ready.add(ref)
    return NO_STATUS


def _report_due(run: Run, step: Step, obj: Obj, health: Health | None) -> str:
    """What is worth a short wait, since the object's controller may be about to write it."""
    first_due = step.work.gates and step.work.reports and not obj.get("status")
    if health is None:
        return "no status yet" if first_due else ""
    if health.guess:
        return health.message
    kind = kind_of(obj)
    scripted = not kind.built_in and run.judge.overrides(kind)
    if not scripted or step.ref not in run.applied or health.state not in (State.HEALTHY, State.DEGRADED):
        return ""
    # Many scripts would pass or fail a new spec by the status of the old one, or by none at all.
    if first_due or (health.state is State.DEGRADED and not obj.get("status")):
        return "no status yet"
    return UNSEEN.message if assess(obj) == UNSEEN else ""


async def _passes(run: Run, step: Step, obj: Obj, health: Health) -> bool:
    message = health.message or health.state.lower()
    if health.state is State.DEGRADED or (health.state is State.UNKNOWN and step.work.hook):
        raise StepError(await run.diagnosis.why_failed(obj, message))
    # Suspending an object holds back what comes after it, as in Argo CD, but is no failure in itself.
    if health.state is State.HEALTHY or (
        health.state is State.SUSPENDED and not (step.work.gates or step.work.hook)
    ):
        return True
    if health.state is State.SUSPENDED:
        run.diagnosis.ended(step)
        run.wait(step, f"{message}; later steps wait until it is resumed", WaitCode.HEALTH)
    else:
        run.diagnosis.waiting(step, obj, message)
    return False


async def _vanished(run: Run, last: Obj | None) -> str:
    """A Job may remove itself the moment that it ends."""
    health = await run.judge.health(with_metadata(last, deletionTimestamp=None)) if last else None
    if health and health.state is State.HEALTHY:
        return "finished"
    raise StepError(
        health.message if health and health.state is State.DEGRADED else "it was deleted before it was ready"
    )


async def await_gone(run: Run, step: Step) -> str:
    assert step.ref is not None
    if step.uid in run.left or (step.seconds and await is_left_behind(run, step)):
        return "left"
    await until_gone(run, step, run.resource(step), step.ref, step.uid)
    return "gone"


async def until_gone(run: Run, step: Step, resource: Resource, ref: Ref, uid: str) -> None:
    if uid in run.gone:
        return
    async with aclosing(run.watcher.follow(resource, ref, uid)) as states:
        async for obj in states:
            if obj is None:
                break
            if ref == step.ref:
                run.wait(step, _blocker(obj, ref), WaitCode.DELETION)
            else:
                run.wait(step, f"its owner {ref} has yet to go", WaitCode.OWNER)
    run.gone.add(uid)


def _blocker(obj: Obj, ref: Ref) -> str:
    if ref.kind == kinds.NAMESPACE:
        stuck = [
            text(condition, "message") for condition in conditions(obj) if condition.get("status") == "True"
        ]
        if stuck or not texts(obj, "metadata.finalizers"):
            return "; ".join(stuck) or "Kubernetes is finishing with it"
    if not terminating(obj):
        reason = text(obj, "status.message")
        return (
            "its provisioner has yet to delete it" + (f" ({reason})" if reason else "")
            if ref.kind == kinds.VOLUME
            else "it has yet to be deleted"
        )
    finalizers = texts(obj, "metadata.finalizers")
    return f"finalizer {', '.join(finalizers)}" if finalizers else "its containers are stopping"


async def await_kind(run: Run, step: Step) -> str:
    assert step.ref is not None and step.work.body is not None
    kind, version = step.ref.kind, version_of(step.work.body)
    try:
        async with asyncio.timeout(None if run.bounded else KIND_WITHIN):
            for delay in back_off():  # Discovery has no watch.
                if (await run.client.discover()).find(kind, version):
                    break
                run.wait(step, f"{kind} is not yet served at {version}", WaitCode.KIND)
                await asyncio.sleep(delay)
    except TimeoutError:
        raise StepError(f"nothing has provided {kind} at {version} within {KIND_WITHIN:.0f} s") from None
    return "served"
