"""Steps that write an object: apply it, scale it, or release it for a new claim."""

import asyncio
from collections.abc import Set
from functools import partial

from ebbtide.engine.client_side import ClientSideApply, is_worth_trying
from ebbtide.engine.deleting import clear_hook
from ebbtide.engine.run import Obstructed, Outdated, Run, StepError, back_off
from ebbtide.engine.server_warnings import listening
from ebbtide.kube.client import NO_OBJECT
from ebbtide.model import kinds
from ebbtide.model.errors import ApiError, tolerating
from ebbtide.model.events import WaitCode
from ebbtide.model.objects import Obj, resource_version_of, text, uid_of, with_metadata
from ebbtide.model.plan import Action, Step
from ebbtide.model.tracking import describe_instance
from ebbtide.plan.changing.drift import drift
from ebbtide.plan.changing.fields import MANAGER, adopted, is_client_side
from ebbtide.plan.changing.last_applied import annotated
from ebbtide.plan.changing.replacing import with_replicas

_SCALER = f"{MANAGER}-scale"
_NOT_YET = ("failed calling webhook", "conversion webhook for", 'serviceaccount "default" not found')
_TAKEN = ("already allocated", "exceeded quota", "denied the request", "denied request")
_BRIEFLY = 8  # Tries, over about seven seconds, while one of the server's caches catches up.


async def apply(run: Run, step: Step) -> str:
    assert step.ref is not None and step.work.body is not None
    ref, work, body = step.ref, step.work, step.work.body
    run.applied[ref] = None
    if ref.kind in kinds.RUN_TO_COMPLETION:
        await run.watcher.begin(run.resource(step), ref)  # The object may finish and vanish unseen.
    if work.afresh:
        await clear_hook(run, step, body, wait=True)
    for tries, delay in enumerate(back_off()):
        try:
            stored = await _write(run, step, body)
            break
        except Outdated:
            del run.applied[ref]
            raise
        except ApiError as error:
            if _is_passing(run, step, error, tries):
                run.wait(step, error.message, WaitCode.RETRY)
                await asyncio.sleep(delay)
            elif any(words in error.message for words in _TAKEN):
                del run.applied[ref]
                run.refused[ref] = error
                raise Obstructed(error.message) from None
            else:
                if error.code == 403 and not tries:
                    run.forbidden.add(ref)
                raise
    if not work.hook:
        run.rewrites[ref] = tuple(found.digest for found in drift(step.work.body, stored, work.manager))
    run.applied[ref] = {"metadata": {key: stored["metadata"].get(key) for key in ("uid", "generation")}}
    return "updated" if work.live and uid_of(work.live) == uid_of(stored) else "created"


def _is_passing(run: Run, step: Step, error: ApiError, tries: int) -> bool:
    assert step.ref is not None
    if any(words in error.message for words in _NOT_YET):
        return True
    new_kind = not step.ref.kind.built_in and any(
        ref.kind in (kinds.CRD, kinds.API_SERVICE) and ref.name.endswith(step.ref.kind.group)
        for ref in run.applied
    )
    if new_kind and error.code in (404, 503) and "namespaces" not in error.message:
        return True
    stale_schema = new_kind and "unknown field" in error.message
    # Quota, webhooks and policies all read caches, which may still hold what has just been deleted.
    stale_cache = "status unknown for quota" in error.message or (
        step.work.restores and any(words in error.message for words in _TAKEN)
    )
    return (stale_schema or stale_cache) and tries < _BRIEFLY


async def _write(run: Run, step: Step, body: Obj) -> Obj:
    with listening() as heard:
        if step.work.client_side:
            stored = await _apply_client_side(run, step, body)
        else:
            try:
                stored = await _apply_server_side(run, step, annotated(body, step.work.last_applied))
            except ApiError as error:
                # No dry run has tried a new object, or one whose kind has changed since.
                if not is_worth_trying(error):
                    raise
                stored = await _apply_client_side(run, step, body)
    run.warn(*(f"{step.ref}: {message}" for message in dict.fromkeys(heard)))
    return stored


async def _apply_server_side(run: Run, step: Step, body: Obj) -> Obj:
    work, resource = step.work, run.resource(step)
    replaced = work.put is not None and await _replace(run, step, work.put)
    adopts = work.adopt or replaced or is_client_side(work.live or {}, work.manager)
    seen = await _adopt(run, step, work.adopt) if adopts else work.live
    async with run.writing(step) as client:
        # Another manager holds the replicas from the first moment, so that no later apply resets them.
        if work.replicas is not None:
            seen = await _apply_unless_taken(run, step, with_replicas(body, work.replicas), _SCALER, seen)
        stored = await _apply_unless_taken(run, step, body, work.manager, seen)
        if work.replicas is not None:
            name = {key: body["metadata"][key] for key in ("name", "namespace")}
            only = {"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": name}
            stored = await client.apply(resource, with_replicas(only, work.replicas), manager=_SCALER)
    return stored


async def _apply_client_side(run: Run, step: Step, body: Obj) -> Obj:
    work = step.work
    way = ClientSideApply(
        run.client, run.resource(step), body, work.manager, work.adopt, work.strict, work.string_keys
    )
    if work.put is not None:
        await _replace(run, step, work.put)
    tries = 0
    while True:
        live = await _read_unless_taken(run, step)
        try:
            async with run.writing(step):
                if live is None:
                    return await way.create(replicas=work.replicas)
                return await way.patch(live, work.leftovers)
        except ApiError as error:
            if error.code != 409 or (tries := tries + 1) == _BRIEFLY:
                raise


async def _apply_unless_taken(run: Run, step: Step, body: Obj, manager: str, seen: Obj | None) -> Obj:
    """Two apps may race for an object that neither has yet. A precondition lets only the first have it."""
    assert step.ref is not None
    apply = partial(run.client.apply, run.resource(step), manager=manager, strict=step.work.strict)
    for _ in range(_BRIEFLY if step.ref.kind not in kinds.CONTAINERS else 0):
        if seen and run.tracking.owner(step.ref, seen) == run.goal(step).app.instance:
            break
        with tolerating(409):
            return await apply(with_metadata(body, resourceVersion=resource_version_of(seen) or NO_OBJECT))
        if (seen := await _read_unless_taken(run, step)) is None:
            break
    return await apply(body)


async def _read_unless_taken(run: Run, step: Step) -> Obj | None:
    assert step.ref is not None
    live = await _read(run, step)
    before, now = (run.tracking.owner(step.ref, obj or {}) for obj in (step.work.live, live))
    if now not in ("", before, run.goal(step).app.instance) and step.ref.kind not in kinds.CONTAINERS:
        raise Outdated(f"{describe_instance(now)} has taken it since the plan was made")
    return live


async def _replace(run: Run, step: Step, body: Obj) -> bool:
    """False where a whole-object update would clear an immutable field that an apply leaves alone."""
    while (live := await _read_unless_taken(run, step)) is not None:
        kept = {key: live["metadata"].get(key) for key in ("resourceVersion", "finalizers")}
        try:
            async with run.writing(step) as client:
                fresh = with_metadata(body, **kept, uid=uid_of(live))
                await client.replace(
                    run.resource(step), fresh, manager=step.work.manager, strict=step.work.strict
                )
            return True
        except ApiError as error:
            if error.code == 422:
                break
            if error.code != 409:
                raise
    return False


async def _adopt(run: Run, step: Step, managers: Set[str]) -> Obj | None:
    while (live := await _read_unless_taken(run, step)) is not None:
        entries = adopted(live, step.work.manager, managers, step.work.body or {})
        if stored := await _patch(run, step, live, {"metadata": {"managedFields": entries}}):
            return stored
    return None


async def scale(run: Run, step: Step) -> str:
    patch = step.work.body or {"spec": {"replicas": 0}}
    while (live := await _read(run, step)) is not None and uid_of(live) == step.uid:
        if stored := await _patch(run, step, live, patch):
            assert step.ref is not None
            if step.action is Action.START:
                run.applied[step.ref] = stored
            return "stopped" if step.action is Action.STOP else "started"
    raise StepError("it was deleted after the plan was made")


async def release(run: Run, step: Step) -> str:
    """Forget only which claim of that name the volume had, so that no other claim can take it."""
    old_claim = text(step.work.live, "spec.claimRef.uid")
    patch = {"spec": {"claimRef": {**(step.work.body or {}), "uid": None, "resourceVersion": None}}}
    while (live := await _read(run, step)) is not None and text(live, "spec.claimRef.uid") == old_claim:
        if await _patch(run, step, live, patch):
            break
    return "released"


async def _read(run: Run, step: Step) -> Obj | None:
    assert step.ref is not None
    return await run.client.get(run.resource(step), step.ref.namespace, step.ref.name)


async def _patch(run: Run, step: Step, live: Obj, patch: Obj) -> Obj | None:
    """None if the object has changed since `live` was read."""
    assert step.ref is not None
    metadata = {**patch.get("metadata", {}), "resourceVersion": resource_version_of(live)}
    try:
        async with run.writing(step) as client:
            guarded, manager = {**patch, "metadata": metadata}, f"{MANAGER}-{step.action.name.lower()}"
            return await client.patch(
                run.resource(step), step.ref.namespace, step.ref.name, guarded, manager=manager
            )
    except ApiError as error:
        if error.code != 409:
            raise
        return None
