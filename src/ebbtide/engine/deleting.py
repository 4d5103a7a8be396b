"""The step that deletes an object, and sees it go."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from ebbtide.engine.awaiting import until_gone
from ebbtide.engine.run import Obstructed, Outdated, Run, StepError, back_off
from ebbtide.kube import Client
from ebbtide.model.annotations import RESOURCE_POLICY
from ebbtide.model.censor import Censor
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ApiError, tolerating
from ebbtide.model.events import WaitCode
from ebbtide.model.finalizers import RUNNING_HOOK_FINALIZER
from ebbtide.model.objects import (
    Obj,
    annotation,
    owner_uids,
    ref_of,
    resource_version_of,
    terminating,
    texts,
    uid_of,
)
from ebbtide.model.options import SYNC_OPTIONS
from ebbtide.model.plan import Action, Step
from ebbtide.model.refs import Ref
from ebbtide.plan.changing.fields import MANAGER
from ebbtide.plan.holding.holds import PROTECT, WEBHOOK, setting_of

_MOST_RETURNS = 5


async def delete(run: Run, step: Step) -> str:
    assert step.ref is not None and step.work.live is not None
    if step.work.hook:
        return await clear_hook(run, step, step.work.live, wait=False)
    # The collector would take it too, but can be half a minute behind on a new kind.
    for owner, uid in step.work.owners:
        if resource := run.discovery.find(owner.kind):
            await until_gone(
                run, step, resource, owner if resource.namespaced else owner._replace(namespace=""), uid
            )
    if run.deleted[step.ref] >= _MOST_RETURNS and not step.incidental:
        raise StepError(f"it has been deleted {_MOST_RETURNS} times, and something keeps creating it again")
    if step.work.releases:
        async with run.writing(step) as client:
            await release_finalizers(client, run.resource(step), step.work.live, step.work.releases)
    return await _remove(run, step, step.work.live, wait=True)


async def release_finalizers(client: Client, resource: Resource, obj: Obj, names: Collection[str]) -> None:
    """Take these finalizers, and no others, off that very object."""
    ref = ref_of(obj)
    while (live := await client.get(resource, ref.namespace, ref.name)) and uid_of(live) == uid_of(obj):
        present = texts(live, "metadata.finalizers")
        if (left := [name for name in present if name not in names]) == present:
            return
        patch = {"metadata": {"finalizers": left, "resourceVersion": resource_version_of(live)}}
        with tolerating(404, 409):
            await client.patch(resource, ref.namespace, ref.name, patch, manager=MANAGER)


async def clear_hook(run: Run, step: Step, ours: Obj, *, wait: bool) -> str:
    """Delete whichever run of a hook is there, if it is this app's or nobody's."""
    assert step.ref is not None
    live = await run.client.get(run.resource(step), step.ref.namespace, step.ref.name)
    if live is None:
        return "gone"
    planned = uid_of(live) == uid_of(step.work.live or {})
    if not planned and run.tracking.owner(step.ref, live) != run.tracking.owner(step.ref, ours):
        return "left"
    if RUNNING_HOOK_FINALIZER in texts(live, "metadata.finalizers"):
        async with run.writing(step) as client:
            await release_finalizers(client, run.resource(step), live, [RUNNING_HOOK_FINALIZER])
    return await _remove(run, step, live, wait=wait)


async def _remove(run: Run, step: Step, planned: Obj, *, wait: bool) -> str:
    assert step.ref is not None
    ref, resource, uid = step.ref, run.resource(step), uid_of(planned)
    live: Obj | None = planned
    delays, outcome = back_off(), "gone"
    while live is not None and uid_of(live) == uid and not terminating(live):
        if _claim_on(run, step, ref, live) != _claim_on(run, step, ref, planned):
            raise Outdated("its owner or sync options have changed since the plan was made")
        try:
            # The version has the server confirm that ownership is still as it was last read.
            version, propagation = resource_version_of(live), step.work.propagation
            async with run.writing(step) as client:
                live = await client.delete(
                    resource,
                    ref.namespace,
                    ref.name,
                    uid=uid,
                    resource_version=version,
                    propagation=propagation,
                )
            outcome = "deleted"
            break
        except ApiError as error:
            live = await run.client.get(resource, ref.namespace, ref.name)
            # The plan read only a Secret's metadata, and the user may have no right to list Secrets.
            message = Censor([live]).hide(error.message, ref)
            if "failed calling webhook" in message:
                run.wait(step, message, WaitCode.RETRY)
                await asyncio.sleep(next(delays))
            elif f'"{WEBHOOK}" denied' in message and live and setting_of(live) != "false":
                live = await _exempt(run, step, live)
            elif "denied" in message:  # An operator may refuse while the object has dependants.
                raise Obstructed(message) from None
            elif error.code != 409 and live is not None:
                raise StepError(message) from None
    run.deleted[ref] += 1
    if live is None or uid_of(live) != uid:
        run.gone.add(uid)
    elif wait:
        await until_gone(run, step, resource, ref, uid)
    return outcome


async def _exempt(run: Run, step: Step, live: Obj) -> Obj | None:
    """Take the way round `ebbtide protect`. The plan has judged the same needs, and the user's overrides."""
    ref, patch = ref_of(live), {"metadata": {"uid": uid_of(live), "annotations": {PROTECT: "false"}}}
    with tolerating(404, 409):
        async with run.writing(step) as client:
            return await client.patch(
                run.resource(step), ref.namespace, ref.name, patch, manager=f"{MANAGER}-delete"
            )
    return None


def _claim_on(run: Run, step: Step, ref: Ref, obj: Obj) -> object:
    """All that the decision to delete the object rested on."""
    owners = owner_uids(obj) if step.work.owners else None
    return (
        run.tracking.owner(ref, obj),
        owners,
        run.goal(step).keeps(obj),
        annotation(obj, SYNC_OPTIONS),
        annotation(obj, RESOURCE_POLICY),
    )


@asynccontextmanager
async def releasing(run: Run, step: Step) -> AsyncIterator[None]:
    """Take Argo CD's finalizer off a hook that it started, since it will not see the hook end.

    A wait that is cut short keeps the finalizer, so that the next one can still learn the outcome.
    """
    if step.action is Action.AWAIT_GONE:
        await _release(run, step)
    if step.action is not Action.AWAIT_READY:
        yield
        return
    try:
        yield
    except StepError:
        await _release(run, step)
        raise
    await _release(run, step)


async def _release(run: Run, step: Step) -> None:
    if step.work.hook and step.work.live and step.work.releases:
        async with run.writing(step) as client:
            await release_finalizers(client, run.resource(step), step.work.live, step.work.releases)
