"""Steps that hold others back for a limited time."""

import asyncio
from contextlib import aclosing, suppress

from ebbtide.engine.run import Run
from ebbtide.model.events import WaitCode
from ebbtide.model.objects import Obj, number
from ebbtide.model.plan import Step

# In seconds. Kubernetes makes a workload's Pods at once, unless something else is in the way.
PODS_WITHIN = 10.0

_COUNTS = ("status.replicas", "status.currentNumberScheduled", "status.active", "status.succeeded")


async def settle(run: Run, step: Step) -> str:
    run.wait(step, f"it is given {step.why}", WaitCode.SETTLING)
    await asyncio.sleep(step.seconds)
    return "settled"


async def await_pods(run: Run, step: Step) -> str:
    """Never fails, since the wait for the workload's health says what is wrong with it."""
    assert step.ref is not None
    with suppress(TimeoutError):
        async with (
            asyncio.timeout(PODS_WITHIN),
            aclosing(run.watcher.follow(run.resource(step), step.ref)) as states,
        ):
            async for obj in states:
                if obj is None or _has_pods(obj):
                    return "started"
                run.wait(step, "it has no Pod yet", WaitCode.STATUS)
    return "no Pods"


def _has_pods(workload: Obj) -> bool:
    return any(number(workload, path) for path in _COUNTS)
