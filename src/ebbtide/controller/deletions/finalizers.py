"""Argo CD's finalizers on an Application: keeping those for hooks, and taking them all off at the end."""

import asyncio
from collections.abc import Sequence, Set

from ebbtide.argo.application import (
    HOOK_FINALIZERS,
    POST_DELETE_FINALIZER,
    PRE_DELETE_FINALIZER,
    RESOURCES_FINALIZERS,
)
from ebbtide.argo.sets.updating import drop_finalizers
from ebbtide.controller.deletions import self_removal
from ebbtide.controller.deletions.schedule import Member
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.store import Store
from ebbtide.engine import records
from ebbtide.model.objects import Obj, terminating, texts

HOOKS = {"PreDelete": PRE_DELETE_FINALIZER, "PostDelete": POST_DELETE_FINALIZER}
_CLEAN_UP = "/cleanup"  # As in Argo CD, each has a twin that stays on after its hooks have run.


def keep_hook_finalizers(obj: Obj, phases: frozenset[str]) -> None:
    """They are what lets delete hooks run even when the Application is deleted without its objects."""
    present = texts(obj, "metadata.finalizers")
    due = [HOOKS[phase] + stage for phase in sorted(phases) for stage in ("", _CLEAN_UP)]
    kept = [name for name in present if name in due or name not in HOOK_FINALIZERS]
    wanted = list(dict.fromkeys(kept + due))
    if wanted != present and not terminating(obj):
        obj["metadata"]["finalizers"] = wanted


async def release(
    store: Store, recorder: Recorder, member: Member, withheld: Sequence[str], *, has_record: bool
) -> None:
    """The record says that the hooks have run, so the finalizers must say it before the record goes."""
    application, app = member.application, member.app

    async def drop(names: Set[str]) -> None:
        await store.update(application, lambda obj: drop_finalizers(obj, names))

    recorder.metrics.forget(application.obj)
    if withheld:  # This metric outlives the Application, as its objects do.
        await recorder.withheld(application, withheld)
    await drop(set(HOOKS.values()))
    if has_record:
        await records.remove(member.resolved.destination.client, app)
    said = "its objects have gone" if application.cascades else "its hooks have run, and its objects stay"
    await asyncio.shield(recorder.event(application, "ResourceDeleted", said))
    if member.position.last and application.cascades:
        async with self_removal.leaving_afterwards(member.resolved, app):
            await drop({*RESOURCES_FINALIZERS, *HOOK_FINALIZERS})
    else:
        await drop({*RESOURCES_FINALIZERS, *HOOK_FINALIZERS})
