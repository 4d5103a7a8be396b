"""Taking Argo CD's finalizer off the hooks that it started, since it will not see them end."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ebbtide.engine.deleting import release_finalizers
from ebbtide.engine.run import Run, StepError
from ebbtide.model.plan import Action, Step


@asynccontextmanager
async def releasing(run: Run, step: Step) -> AsyncIterator[None]:
    """A wait that is cut short keeps the finalizer, so that the next one can still learn the outcome."""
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
