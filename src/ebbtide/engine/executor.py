"""Running a plan: each step starts the moment that those it waits for have finished."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from ebbtide.engine.applying import apply, release, scale
from ebbtide.engine.awaiting import await_gone, await_kind, await_ready
from ebbtide.engine.deleting import delete, releasing
from ebbtide.engine.frontier import Frontier
from ebbtide.engine.made import disown
from ebbtide.engine.pausing import await_pods, settle
from ebbtide.engine.run import Obstructed, Outdated, Run, StepError
from ebbtide.model.errors import ApiError
from ebbtide.model.events import Failed, Finished, Skipped, Started, WaitCode
from ebbtide.model.plan import Action, Step
from ebbtide.tasks import cancel_all

_PERFORM: dict[Action, Callable[[Run, Step], Awaitable[str]]] = {
    Action.APPLY: apply,
    Action.AWAIT_READY: await_ready,
    Action.AWAIT_KIND: await_kind,
    Action.AWAIT_PODS: await_pods,
    Action.DELETE: delete,
    Action.AWAIT_GONE: await_gone,
    Action.SETTLE: settle,
    Action.STOP: scale,
    Action.START: scale,
    Action.RELEASE: release,
    Action.DISOWN: disown,
}
_REMOVING = (Action.DELETE, Action.AWAIT_GONE)
_PLANNED = ""  # In the queue of ended steps, a new plan.
_HURRYING = "what was taken away must be put back first"

Replan = Callable[[], Awaitable[Iterable[Step]]]


class Executor:
    """Steps are known by id, so one plan can take over from another while some are still running.

    A gate starts only under a plan whose snapshot was begun after all that the gate waits for had finished.
    """

    def __init__(
        self, run: Run, around: Callable[[Step], AbstractAsyncContextManager[None]] | None = None
    ) -> None:
        self._run, self._around = run, around
        self.done: set[str] = set()
        self.failures: dict[str, str] = {}
        self.running: dict[str, tuple[Step, asyncio.Task[str]]] = {}
        self._frontier = Frontier((), self.done)
        self._ended: asyncio.Queue[str] = asyncio.Queue()
        self._planning: asyncio.Future[Iterable[Step]] | None = None
        self._cleared: set[str] = set()  # The gates that the current plan vouches for.
        self._stale = False  # A gate is due, and needs a newer plan.
        self._can_replan = False
        self._removals = 0
        self._tried_after: dict[str, int] = {}  # By step, how many removals had ended when it last started.
        self._obstructed: dict[str, tuple[Step, Obstructed]] = {}
        self._reconsidered: set[str] = set()
        self._skipped: set[str] = set()
        self._took = False  # Something has been deleted or stopped.
        self._hurrying = False
        self._moved_at = time.monotonic()

    async def execute(self, steps: Iterable[Step], replan: Replan | None = None) -> None:
        """Without `replan`, gates are taken on trust. Raises whatever is not the failure of one step."""
        done_then, removals_then = set[str](), self._removals
        self._frontier = Frontier(steps, self.done)
        self._can_replan = replan is not None
        self._cleared = set() if replan else set(self._frontier.steps)
        try:
            self._start(self._frontier.due())
            while True:
                # A final plan confirms that nothing was left behind, and that nothing came back.
                final_check = self._removals > removals_then and not (
                    self.running or self.failures or self._obstructed
                )
                if replan and self._planning is None and (self._stale or final_check):
                    done_then, removals_then = set(self.done), self._removals
                    self._planning = asyncio.ensure_future(replan())
                    self._planning.add_done_callback(lambda _: self._ended.put_nowait(_PLANNED))
                self._retry_obstructed()
                if self._planning is None and not self.running:
                    return
                if (ended := await self._ended.get()) != _PLANNED:
                    self._end(ended)
                elif self._planning is not None:
                    self._take_over(self._planning.result(), done_then)
        finally:
            tasks: list[asyncio.Future[Any]] = [
                *(task for _, task in self.running.values()),
                *filter(None, [self._planning]),
            ]
            self.running, self._planning = {}, None  # The tasks' tracebacks hold the snapshot.
            await cancel_all(tasks)

    def idle_for(self) -> float:
        """For how many seconds every step has only been waiting or retrying."""
        waiting = all(name in self._run.waiting and name not in self._run.busy for name in self.running)
        return time.monotonic() - self._moved_at if waiting and self.running and not self._planning else 0.0

    def _take_over(self, steps: Iterable[Step], done_then: set[str]) -> None:
        self._frontier, self._planning, self._stale = Frontier(steps, self.done), None, False
        self._cleared = self._frontier.due_given(done_then)
        self._obstructed.clear()  # Obstructed steps that the new plan still has are due again.
        self._start(self._frontier.due())
        for failed in self.failures:
            self._skip_after(failed)

    def _start(self, due: list[Step]) -> None:
        for step in due:
            if step.id in self.done or step.id in self.running or step.id in self.failures:
                continue
            if step.action is Action.BARRIER:
                due += self._frontier.freed_by(step.id)
            elif self._hurrying and step.action is Action.AWAIT_READY:
                self._skip(step, _HURRYING)
            elif step.recheck and step.id not in self._cleared:
                self._stale = True
            else:
                self._took |= step.action in (Action.DELETE, Action.STOP)
                self._tried_after[step.id] = self._removals
                task = asyncio.create_task(self._perform(step), name=step.id)
                task.add_done_callback(lambda ended: self._ended.put_nowait(ended.get_name()))
                self.running[step.id] = step, task

    async def _perform(self, step: Step) -> str:
        self._run.emit(Started(step))
        async with releasing(self._run, step):
            if step.refusal:
                raise StepError(step.refusal)
            async with self._around(step) if self._around else nullcontext():
                return await _PERFORM[step.action](self._run, step) if step.action in _PERFORM else "done"

    def _end(self, name: str) -> None:
        step, task = self.running.pop(name)
        self._run.waiting.pop(name, None)
        self._moved_at = time.monotonic()
        try:
            outcome = task.result()
        except asyncio.CancelledError:
            self._skip(step, _HURRYING)
        except Obstructed as error:
            self._obstructed[name] = step, error
            self._reconsider(step)
        except (StepError, ApiError) as error:
            if isinstance(error, Outdated) and self._can_replan:
                self._stale = True
            else:
                self._fail(step, error)
        else:
            self.done.add(name)
            self._removals += step.action in _REMOVING and not step.work.hook
            self._run.emit(Finished(step, outcome))
            self._start(self._frontier.freed_by(name))

    def _reconsider(self, step: Step) -> None:
        """A refused creation that deletions wait for may be refused because of them. A new plan can tell."""
        if self._can_replan and step.verb == "create" and step.id not in self._reconsidered:
            self._reconsidered.add(step.id)
            self._stale |= any(each.action is Action.DELETE for each in self._frontier.after(step.id))

    def _retry_obstructed(self) -> None:
        """Each removal earns a refused step another try. With none left to come, the refusal stands."""
        for name, (step, error) in list(self._obstructed.items()):
            if self._tried_after[name] < self._removals:
                del self._obstructed[name]
                self._start([step])
            elif self._planning is None and all(
                each.action not in _REMOVING for each, _ in self.running.values()
            ):
                del self._obstructed[name]
                self._fail(step, error)
            else:
                self._run.wait(step, f"to be tried again after other deletions: {error}", WaitCode.RETRY)

    def _fail(self, step: Step, error: Exception) -> None:
        hint = f" ({step.work.hint})" if step.action is Action.APPLY and step.work.hint else ""
        reason = f"{error}{hint}"
        self.failures[step.id] = f"{step}: {reason}"
        self._run.waiting.pop(step.id, None)
        self._run.emit(Failed(step, reason))
        self._hurry_if_owed(step)
        self._skip_after(step.id)

    def _skip_after(self, failed: str) -> None:
        for step in self._frontier.after(failed):
            self._skip(step, f"it depends on '{self._frontier.steps[failed]}'")
            self._hurry_if_owed(step)

    def _skip(self, step: Step, reason: str) -> None:
        if step.action is not Action.BARRIER and step.id not in self._skipped and step.id not in self.done:
            self._skipped.add(step.id)
            self._run.emit(Skipped(step, reason))

    def _hurry_if_owed(self, lost: Step) -> None:
        """When an object cannot be brought back as planned, no wait for health may delay restoring it."""
        if lost.work.restores and not self._hurrying and (self._took or lost.work.live is None):
            self._hurrying = True
            for step, task in self.running.values():
                if step.action is Action.AWAIT_READY:
                    task.cancel()
