"""One operation's state, as `status.operationState` holds it."""

import math
from typing import Any

from ebbtide.argo.application import ROLLOUT_USER, Application, retry_delay
from ebbtide.argo.status import filled, is_current, listed, one_or_many, same_sources
from ebbtide.argo.values import moment
from ebbtide.controller.clock import Clock
from ebbtide.controller.recorder import Recorder
from ebbtide.controller.refreshes.policy import SUPERSEDED, operation_state, request_changed
from ebbtide.controller.refreshes.status import LONGEST_MESSAGE, Target, add_history
from ebbtide.controller.store import clone
from ebbtide.controller.syncs.local import without_manifests
from ebbtide.model.objects import Obj, dig, number, table, tables, text

STARTED = "the sync has started"

_UNFINISHED = ("Running", "Terminating")


def is_pending(application: Obj) -> bool:
    return (
        bool(application.get("operation")) or text(application, "status.operationState.phase") in _UNFINISHED
    )


def first_state(application: Application, request: Obj, now: str) -> Obj:
    """Automation's request names its revisions already. A person's is pinned when it begins."""
    state = {"operation": request, "startedAt": now, "phase": "Running", "message": STARTED}
    sources, revisions = (listed(table(request, "sync"), name) for name in ("source", "revision"))
    if dig(request, "initiatedBy.automated") and 0 < len(sources) == len(revisions):
        state["syncResult"] = result_for(application, sources, revisions)
    return state


def result_for(application: Application, sources: list[Obj], revisions: list[str]) -> Obj:
    return {
        "revision": "",  # Argo CD's CRD requires it even beside `revisions`.
        **one_or_many(application, "revision", revisions),
        **one_or_many(application, "source", sources),
        **({"managedNamespaceMetadata": wanted} if (wanted := application.namespace_metadata) else {}),
    }


def compared_target(application: Application) -> Target | None:
    """What its last comparison was of, unless that failed or its spec has changed since."""
    sync = table(application.obj, "status.sync")
    sound = sync.get("status") in ("Synced", "OutOfSync") and is_current(application)
    return (application.sources, listed(sync, "revision")) if sound else None


class Operation:
    """All that a restart needs is in `state`, and in the record. The rest only spares work."""

    def __init__(self, application: Application, clock: Clock, *, started_here: bool) -> None:
        self.application = self.first_seen = application
        self.clock, self._began = clock, clock.monotonic()
        stored = operation_state(application)
        self.request: Any = application.obj.get("operation") or table(stored, "operation")
        begun = stored.get("phase") in _UNFINISHED and self.is_request(stored.get("operation"))
        self.state: Obj = (
            clone(stored) if begun else first_state(application, self.request, clock.timestamp())
        )
        self.sync = table(self.request, "sync")
        self.automated = bool(dig(self.request, "initiatedBy.automated"))
        self.resumed = begun and not started_here  # Another process began it.
        self.has_run = self.resumed  # Until it has, a journal of the same second is another operation's.
        self.inherited = [] if self.awaits_retry else tables(self.state, "syncResult.resources")
        # The target that it is superseded by a move away from.
        self.baseline = self.pinned if self.automated and self.pinned[1] else compared_target(application)
        self.announced = self.superseded = self.ending = False
        self.refusal = ""  # Why the server would not store its state.
        self._failed_at: float | None = None  # More exact than `finishedAt`.

    def is_request(self, request: Any) -> bool:
        """Whether that asks for the same. argocd-server adds and drops empty fields whenever it writes."""

        def meaning(each: Any) -> tuple[Any, bool, bool]:
            return filled(each), dig(each, "sync") is None, dig(each, "sync.syncStrategy.apply") is None

        return bool(request == self.request or meaning(request) == meaning(self.request))

    def goes_on_in(self, application: Application) -> bool:
        """Also when the request has been withdrawn or replaced, which this operation must then conclude."""
        stored = table(application.obj, "status.operationState")
        same = stored.get("startedAt") == self.state["startedAt"] and stored.get("phase") in _UNFINISHED
        return application.uid == self.application.uid and same

    @property
    def pinned(self) -> Target:
        result = self.state.get("syncResult")
        return listed(result, "source"), listed(result, "revision")

    @property
    def retries(self) -> int:
        return number(self.state, "retryCount")

    @property
    def awaits_retry(self) -> bool:
        """As in Argo CD, `finishedAt` in a running operation is when its last attempt failed."""
        return bool(self.state.get("finishedAt"))

    @property
    def retry_in(self) -> float:
        delay = retry_delay(table(self.request, "retry"), self.retries - 1) or 0
        if self._failed_at is not None:
            return delay - (self.clock.monotonic() - self._failed_at)
        failed = moment(text(self.state, "finishedAt"))
        return delay - (self.clock.now() - failed).total_seconds() if failed else -math.inf

    def fail_attempt(self, failure: str) -> str:
        """The message with which it awaits its next attempt, or the empty string if none is left."""
        if (delay := retry_delay(table(self.request, "retry"), self.retries)) is None:
            return ""
        self.state |= {"retryCount": self.retries + 1, "finishedAt": self.clock.timestamp()}
        self.inherited, self._failed_at = [], self.clock.monotonic()
        notice = f"; retry {self.retries} follows in {delay:g} s"
        return failure[: LONGEST_MESSAGE - len(notice)] + notice

    def begin_retry(self) -> None:
        del self.state["finishedAt"]
        table(self.state, "syncResult").pop("resources", None)
        if dig(self.request, "retry.refresh"):
            self.state.pop("syncResult", None)

    @property
    def request_changed(self) -> bool:
        """Whether automation would no longer ask for it in those words."""
        return self.automated and not self._rolled_out and request_changed(self.request, self.application)

    def target_has_moved(self) -> bool:
        """Whether automation has another target now. A person may well have asked for another than its."""
        target, automated = compared_target(self.application), self.application.automated is not None
        self.baseline = self.baseline or target
        if not (target and self.baseline and (automated or self._rolled_out)):
            return False
        return not (_is_same(self.pinned, target) or _is_same(self.baseline, target))

    @property
    def _rolled_out(self) -> bool:
        """Its set stands for automation."""
        return text(self.request, "initiatedBy.username") == ROLLOUT_USER

    def conclude(self, obj: Obj, phase: str, message: str) -> None:
        """Edit the Application to say that the operation has ended."""
        if self.is_request(obj.get("operation")):
            del obj["operation"]
        request = without_manifests(self.request, marked=True) if isinstance(self.request, dict) else {}
        if self.superseded and phase == "Failed":
            request = {**request, "info": [*tables(request, "info"), SUPERSEDED]}
        ended = {"phase": phase, "message": message[:LONGEST_MESSAGE], "finishedAt": self.clock.timestamp()}
        state = obj.setdefault("status", {})["operationState"] = {**self.state, "operation": request, **ended}
        if phase == "Succeeded" and not any(map(self.sync.get, ("resources", "dryRun", "manifests"))):
            add_history(obj, self.application, state)

    def announce(self, recorder: Recorder, phase: str, message: str) -> None:
        seconds = self.clock.monotonic() - self._began
        recorder.metrics.synced(self.application.obj, phase, bool(self.sync.get("dryRun")), seconds)
        said = f"sync to {', '.join(self.pinned[1]) or 'its source'} {phase.lower()}: {message}"
        recorder.event(self.application, "OperationCompleted", said, warning=phase != "Succeeded")


def _is_same(one: Target, other: Target) -> bool:
    return one[1] == other[1] and same_sources(one[0], other[0])
