"""Starting, stopping and concluding an Application's operations, one at a time."""

import asyncio
import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field

from ebbtide.argo.application import Application
from ebbtide.argo.parameters import PARAMETERS, SYNC_TIMEOUT
from ebbtide.argo.values import moment
from ebbtide.controller.queue import DONE, Reconciler, Result, Work, WorkQueue
from ebbtide.controller.recorder import Recorder, explained
from ebbtide.controller.refreshes.comparing import Comparer
from ebbtide.controller.refreshes.publishing import Publisher
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.resolving import Resolver, lane_of
from ebbtide.controller.scope import Scope
from ebbtide.controller.store import Store
from ebbtide.controller.syncs.attempts import Attempts, Ending
from ebbtide.controller.syncs.operation import Operation, is_pending
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj, dig, text
from ebbtide.tasks import first_to_end

_TARGET = ("spec", "status.sync.revision", "status.sync.revisions")
_TERMINATED = Ending("Failed", "Operation terminated")


@dataclass
class SyncReconciler(Reconciler):
    """One reconcile makes one attempt. Between attempts, the operation's state is in the status."""

    resolver: Resolver
    scope: Scope
    store: Store
    recorder: Recorder
    states: AppStates
    comparer: Comparer
    publisher: Publisher
    queue: WorkQueue
    takes_local: bool = False  # Argo CD's CLI may be in use, whose `sync --local` sends manifests.
    _operations: dict[str, Operation] = field(default_factory=dict)

    def lane(self, name: str) -> Hashable:
        application = self.resolver.control.applications.get(name)
        starts = application and application.obj.get("operation") and not application.deleting
        return lane_of(application) if starts else None

    async def reconcile(self, name: str) -> Result:
        operation = await self._operation(name)
        if operation is None:
            self._operations.pop(name, None)
            return DONE
        try:
            outcome = self._reason_to_stop(operation) or await self._attempt(operation)
            if isinstance(outcome, Ending):
                await self._conclude(operation, outcome)
                return DONE
        except ApiError as error:
            if str(error) != operation.refusal:  # The status cannot say it.
                operation.refusal = str(error)
                said = f"the status cannot be stored: {error}"
                self.recorder.event(operation.application, "StatusRefused", said, warning=True)
            raise
        after = min(outcome, self._time_left(operation))
        return Result(after) if after < math.inf else DONE

    async def _operation(self, key: str) -> Operation | None:
        """The one that is under way or asked for, if the Application is this replica's."""
        application = self.resolver.control.applications.get(key)
        if not (application and is_pending(application.obj) and self.scope.takes(application)):
            return None
        state, known = self.states.of(application), self._operations.get(key)
        if state.uid != application.uid:  # What an earlier namesake left has yet to be cleared away.
            return None
        started, state.started = state.started, None
        is_new = started is not None and started == dig(application.obj, "status.operationState")
        if not is_new:  # Only what this process has just written is taken on the cache's word.
            application = await self.store.read(key)
            if not (application and is_pending(application.obj) and self.scope.takes(application)):
                return None
        if known is None or is_new or not known.goes_on_in(application):
            known = self._operations[key] = Operation(application, self.queue.clock, started_here=is_new)
        known.application, known.ending = application, False
        return known

    def _reason_to_stop(self, operation: Operation) -> Ending | None:
        application = operation.application
        if self.resolver.pending.is_leaving(application):
            return Ending("Failed", "the Application is being deleted")
        terminated = text(application.obj, "status.operationState.phase") == "Terminating"
        if terminated or not operation.is_request(application.obj.get("operation")):
            return _TERMINATED
        if self._time_left(operation) <= 0:
            limit = self.resolver.control.parameters.sync_timeout
            said = f"the sync has run for over {limit} s, the {SYNC_TIMEOUT} of {PARAMETERS}"
            self.recorder.event(application, "OperationTimedOut", said, warning=True)
            return _TERMINATED
        return None

    def _time_left(self, operation: Operation) -> float:
        limit, started = self.resolver.control.parameters.sync_timeout, moment(operation.state["startedAt"])
        if not (limit and started) or operation.ending:
            return math.inf
        return limit - (self.queue.clock.now() - started).total_seconds()

    async def _attempt(self, operation: Operation) -> Ending | float:
        """How the operation ends, or else in how many seconds it goes on."""
        attempts = Attempts(
            self.resolver, self.store, self.recorder, self.states, operation, self.takes_local
        )
        try:
            return await first_to_end(self._advance(operation, attempts), self._watch(operation, attempts))
        except ClusterError:  # The operation is still there, and the next reconcile resumes it.
            raise
        except Exception as error:
            return Ending("Error", explained(error, app=operation.application.key))
        finally:
            self.resolver.pending.set_children(operation.application.key)

    async def _advance(self, operation: Operation, attempts: Attempts) -> Ending | float:
        """A success ends with a comparison, which may hang, and so is watched over like the attempt."""
        outcome = await attempts.advance()
        if isinstance(outcome, Ending) and outcome.phase == "Succeeded":
            operation.ending = True
            await self._conclude(operation, outcome)
            return math.inf
        return outcome

    async def _watch(self, operation: Operation, attempts: Attempts) -> Ending | float:
        """Returns when the attempt must stop at once. An app that is no longer ours is left as it is."""
        key = operation.application.key
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(left if (left := self._time_left(operation)) < math.inf else None):
                    await self.queue.added(Work.SYNC, key)
            application = self.resolver.control.applications.get(key)
            if not (
                application and application.uid == operation.application.uid and self.scope.takes(application)
            ):
                return math.inf
            operation.application = application
            if operation.ending and not self.resolver.pending.is_leaving(application):
                continue
            if ending := self._reason_to_stop(operation):
                return ending
            await attempts.reconsider()

    async def _conclude(self, operation: Operation, ending: Ending) -> None:
        """A success and the status that it led to are written as one."""
        application, concluded = operation.application, False

        def edit(obj: Obj) -> None:
            nonlocal concluded
            if concluded := is_pending(obj):
                operation.conclude(obj, *ending)

        if ending.phase == "Succeeded":
            async with self.states.of(application).lock:
                current = self.resolver.control.applications.get(application.key, application)
                stored = await self.publisher.publish(
                    current, await self.comparer.compare(current), edit, always=True
                )
        else:
            stored = await self.store.update(application, edit)
        self._operations.pop(application.key, None)
        if concluded:
            operation.announce(self.recorder, *ending)
        if not (ending.phase == "Succeeded" and stored and _is_at_rest(stored, operation.first_seen)):
            self.queue.add(Work.REFRESH, application.key)


def _is_at_rest(now: Application, before: Application) -> bool:
    """Whether automation has nothing left to decide."""
    same = all(dig(now.obj, path) == dig(before.obj, path) for path in _TARGET)
    return same and text(now.obj, "status.sync.status") == "Synced" and not now.obj.get("operation")
