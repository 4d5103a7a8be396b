"""What a running plan is waiting for, app by app, as told by its events."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from ebbtide.controller.clock import Clock
from ebbtide.model.errors import ClusterError
from ebbtide.model.events import Event, Failed, Finished, Planned, Waiting
from ebbtide.model.plan import Action, Step
from ebbtide.tasks import cancel_all

_NOTABLE = 0.5  # Seconds. A shorter wait is not worth a write.
_MOST = 3


class Blockers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._steps: dict[str, Step] = {}
        self._apps: dict[str, str] = {}  # Of every step, barriers included.
        self._done: set[str] = set()
        self._pending: dict[str, set[str]] = {}  # By app.
        # By app and step, each wait and when it began. The whole operation's is under empty strings.
        self._waits: dict[str, dict[str, tuple[Step | None, str, float]]] = {}
        self.failures: dict[str, list[str]] = {}  # By app.

    def hear(self, event: Event) -> None:
        match event:
            case Planned(plan):
                self._steps = {step.id: step for step in plan.steps if step.action is not Action.BARRIER}
                self._apps = {step.id: step.app for step in plan.steps}
                self._pending = {app: set() for app in plan.apps}
                for name in self._steps.keys() - self._done:
                    self._pending[self._steps[name].app].add(name)
            case Waiting(step, reason):
                waits, key = self._waits.setdefault(step.app if step else "", {}), step.id if step else ""
                waits[key] = step, reason, waits[key][2] if key in waits else self._clock.monotonic()
            case Finished(step, _):
                self._done.add(step.id)
                self._pending.get(step.app, set()).discard(step.id)
                self._end(step.app, step.id)
                self._end("", "")
            case Failed(step, reason):
                self._end(step.app, step.id)
                self.failures.setdefault(step.app, []).append(f"{step}: {reason}")

    def is_done(self, app: str) -> bool:
        return self._pending.get(app) == set()

    def own(self, app: str) -> str:
        """Its lasting waits, and the whole operation's."""
        own = [_describe(step, why) for each in ("", app) for step, why in self._lasting(each)]
        return "; ".join(own[:_MOST]) + (f"; and {len(own) - _MOST} more" if len(own) > _MOST else "")

    def of(self, app: str) -> str:
        """Its own lasting waits, or else why its next step waits for another app."""
        if (own := self.own(app)) or not any(map(self._lasting, self._waits)):
            return own
        for name in sorted(self._pending.get(app, ())):
            for wait in self._steps[name].after:
                other = self._apps[wait.step]
                if other != app and wait.step not in self._done and not self.is_done(other):
                    return f"waiting for Application {other}, since {wait.reason}"
        return ""

    def _lasting(self, app: str) -> list[tuple[Step | None, str]]:
        since = self._clock.monotonic() - _NOTABLE
        return [(step, why) for step, why, began in self._waits.get(app, {}).values() if began < since]

    def _end(self, app: str, key: str) -> None:
        if self._waits.get(app, {}).pop(key, None) and not self._waits[app]:
            del self._waits[app]


def _describe(step: Step | None, reason: str) -> str:
    if step is None:
        return f"waiting for {reason}"
    advice = f"; {step.work.hint}" if step.work.hint and step.action is not Action.APPLY else ""
    return f"waiting for {step.ref}: {reason}{advice}"


@asynccontextmanager
async def reporting(report: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Call `report` now and then, for as long as the block runs."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(_NOTABLE)
            with suppress(ClusterError):
                await report()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        await cancel_all([task])
