"""What the steps of one running operation share."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import count

from ebbtide.engine.diagnosis import Diagnosis
from ebbtide.engine.judge import Judge
from ebbtide.engine.lease import Lease
from ebbtide.engine.watcher import Watcher
from ebbtide.kube import Client
from ebbtide.kube.retry import backoff
from ebbtide.model.discovery import Discovery, Resource
from ebbtide.model.errors import ApiError, EbbtideError
from ebbtide.model.events import Event, WaitCode, Waiting, Warned
from ebbtide.model.objects import Obj, version_of
from ebbtide.model.plan import Step
from ebbtide.model.refs import Ref
from ebbtide.model.snapshot import Progress
from ebbtide.model.tracking import Tracking
from ebbtide.plan.goals.goal import Goal

# Fewer than the client allows, so that a Lease's renewal never queues behind a thousand applies.
_WRITES_AT_ONCE = 30


class StepError(EbbtideError):
    """One step failed. The operation goes on with whatever does not depend on it."""


class Obstructed(StepError):
    """The server refuses for now, perhaps because of something that this operation has yet to delete."""


class Outdated(StepError):
    """The object is no longer as the plan saw it, so the plan must be made again."""


class Run:
    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        goals: Sequence[Goal],
        judge: Judge,
        emit: Callable[[Event], None],
    ) -> None:
        self.client, self.discovery, self.emit = client, discovery, emit
        self.judge, self.tracking = judge, goals[0].app.policy.tracking if goals else Tracking()
        self.watcher = Watcher(client)
        self.waiting: dict[str, tuple[Step | None, str]] = {}  # By step id, with the reason.
        # A bound method would tie the run, and its snapshot, in a reference cycle.
        self.diagnosis = Diagnosis(client, discovery, partial(_wait, self.waiting, emit, WaitCode.HEALTH))
        self.leases: dict[str, Lease] = {}  # By app.
        self.bounded = False  # Whether a time-out will end any wait.
        self.started = False
        self.applied: dict[Ref, Obj | None] = {}  # As the server answered, or None while it has not.
        self.forbidden: set[Ref] = set()  # The objects in `applied` whose write surely took no effect.
        self.refused: dict[Ref, ApiError] = {}  # By admission or quota.
        self.ready: set[Ref] = set()
        self.deleted: Counter[Ref] = Counter()
        self.gone: set[str] = set()  # UIDs
        self.left: set[str] = set()  # The UIDs of what was awaited, and which its controller has not deleted.
        self.rewrites: dict[Ref, tuple[str, ...]] = {}
        self.busy: set[str] = set()  # Hooks that are at work, and must not be cut short.
        self._warned: set[str] = set()
        self._by_app = {str(goal.app): goal for goal in goals}
        self._slots = asyncio.Semaphore(_WRITES_AT_ONCE)

    def progress(self) -> Progress:
        applied, ready, deleted = map(frozenset, (self.applied, self.ready, self.deleted))
        return Progress(self.started, applied, ready, deleted, dict(self.refused))

    def goal(self, step: Step) -> Goal:
        return self._by_app[step.app]

    def resource(self, step: Step) -> Resource:
        assert step.ref is not None
        version = version_of(step.work.body or step.work.live or {})
        found = self.discovery.find(step.ref.kind, version) or self.discovery.find(step.ref.kind)
        if found is None:
            raise StepError(f"the cluster does not serve {step.ref.kind}")
        return found

    @asynccontextmanager
    async def writing(self, step: Step) -> AsyncIterator[Client]:
        async with self._slots:
            if lease := self.leases.get(step.app):
                await lease.confirm()
            yield self.client

    def wait(self, step: Step | None, reason: str, code: WaitCode = WaitCode.OPERATION) -> None:
        _wait(self.waiting, self.emit, code, step, reason)

    async def close(self) -> None:
        await asyncio.gather(self.watcher.close(), self.diagnosis.close())

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                self.emit(Warned(message))


def _wait(
    waiting: dict[str, tuple[Step | None, str]],
    emit: Callable[[Event], None],
    code: WaitCode,
    step: Step | None,
    reason: str,
) -> None:
    key = step.id if step else ""
    if key not in waiting or waiting[key][1] != reason:
        waiting[key] = step, reason
        emit(Waiting(step, reason, code))


def back_off() -> Iterator[float]:
    """Seconds between tries of something that the cluster should soon allow."""
    return (backoff(failures, 0.05, 2.0) for failures in count())
