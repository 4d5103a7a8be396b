"""Noticing what tells nobody: new commits, a cluster's upgrade, and changes to what cannot be watched."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from ebbtide.argo.settings import Settings
from ebbtide.controller.applications import REVISION_FIELDS
from ebbtide.controller.clock import Clock
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.queue import DONE, Reconciler, Result
from ebbtide.controller.refreshes.drift import is_watched
from ebbtide.controller.refreshes.states import AppState, AppStates
from ebbtide.controller.resolving import lane_of
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import text

_SHARED_FOR = 5.0  # Seconds for which the apps of one branch share an answer.


def next_poll(settings: Settings, state: AppState) -> float:
    """When one is due, hard or not. Infinity if polling is turned off."""
    jitter = state.spread * min(settings.poll_jitter, settings.poll_seconds / 2)
    return min(state.polled_at + (settings.poll_seconds or math.inf) + jitter, _next_hard(settings, state))


def _next_hard(settings: Settings, state: AppState) -> float:
    return max(state.hardened_at, state.hard_since) + (settings.hard_poll_seconds or math.inf)


@dataclass
class PollReconciler(Reconciler):
    """Apart from refreshes, so that a repository that hangs does not keep drift from being healed."""

    control: ControlPlane
    states: AppStates
    clock: Clock
    _answers: dict[Hashable, list[str]] = field(default_factory=dict)
    _answered_at: float = -math.inf

    def lane(self, name: str) -> Hashable:
        return lane_of(self.control.applications.get(name))

    async def reconcile(self, name: str) -> Result:
        state, settings, now = self.states.get(name), self.control.settings, self.clock.monotonic()
        if state is None or state.polled_at == math.inf:
            return DONE
        if now >= _next_hard(settings, state):
            state.polled_at = now
            self.states.request(name, now, hard=True)
        elif now >= next_poll(settings, state):
            state.polled_at, max_age = now, settings.poll_seconds / 2
            if await self._may_have_moved(state, max_age):
                self.states.request(name, now - max_age)
        due = next_poll(settings, state)
        return DONE if due == math.inf else Result(due - self.clock.monotonic())

    async def _may_have_moved(self, state: AppState, max_age: float) -> bool:
        resolved, target = state.resolved, state.target
        if resolved is None or target is None or not is_watched(state):
            return True
        if (now := self.clock.monotonic()) - self._answered_at > min(_SHARED_FOR, max_age / 10):
            self._answers, self._answered_at = {}, now
        places = (text(source, name) for source in target[0] for name in REVISION_FIELDS)
        question = (resolved.application.project, resolved.destination, resolved.may_have_charts, *places)
        try:
            if (revisions := self._answers.get(question)) is None:
                revisions = self._answers[question] = await resolved.revisions(target[0], max_age)
        except EbbtideError:  # The comparison will meet it too, and report it.
            return True
        return revisions != target[1] or resolved.may_render_otherwise
