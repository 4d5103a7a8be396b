"""The steps for objects that are a controller's to look after: seeing one go, and leaving one to it."""

import asyncio
from contextlib import aclosing, suppress

from ebbtide.engine.run import Run, StepError
from ebbtide.model.errors import tolerating
from ebbtide.model.events import WaitCode
from ebbtide.model.objects import labels_of, resource_version_of, tables, terminating, uid_of
from ebbtide.model.plan import Step
from ebbtide.model.tracking import INSTALLATION_ID, TRACKING_ID
from ebbtide.plan.changing.fields import MANAGER


async def is_left_behind(run: Run, step: Step) -> bool:
    """Whether the object's controller, which nothing obliges to delete it, has not begun to in time."""
    assert step.ref is not None
    if any(uid in run.left for _, uid in step.work.owners):
        run.left.add(step.uid)
        return True
    with suppress(TimeoutError):
        async with (
            asyncio.timeout(step.seconds),
            aclosing(run.watcher.follow(run.resource(step), step.ref, step.uid)) as states,
        ):
            async for obj in states:
                if obj is None or terminating(obj):
                    return False
                run.wait(step, "its controller has yet to delete it", WaitCode.DELETION)
    if step.work.strands:
        raise StepError(
            f"its controller has not deleted it within {step.seconds} s, and it could not go later without "
            f"{step.work.strands}; delete it first, or set AllowStranding=true (--allow-stranding)"
        )
    run.warn(f"{step.ref} stays: it was {step.why}, but its controller has not deleted it")
    run.left.add(step.uid)
    return True


async def disown(run: Run, step: Step) -> str:
    """Take away the app's stamp and its claim to the object's fields, and change nothing else."""
    assert step.ref is not None
    ref, resource, instance = step.ref, run.resource(step), run.goal(step).app.instance
    while (live := await run.client.get(resource, *ref[1:], metadata_only=True)) and uid_of(live) == step.uid:
        if run.tracking.owner(ref, live) != instance:
            break
        others = [each for each in tables(live, "metadata.managedFields") if each.get("manager") != MANAGER]
        labelled = labels_of(live).get(run.tracking.label_key) == instance
        metadata = {
            "annotations": {TRACKING_ID: None, INSTALLATION_ID: None},
            "labels": {run.tracking.label_key: None} if labelled else {},
            "managedFields": others or [{}],  # The server takes an empty list to mean no change.
            "resourceVersion": resource_version_of(live),
        }
        with tolerating(404, 409):
            async with run.writing(step) as client:
                await client.patch(resource, *ref[1:], {"metadata": metadata}, manager=f"{MANAGER}-release")
    return "released"
