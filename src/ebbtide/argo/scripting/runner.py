"""Sharing the workers fairly, and backing off from scripts that run away."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from ebbtide.argo.scripting.pool import WORKERS, Pool, Runaway, ScriptError
from ebbtide.model.objects import Obj, ref_of
from ebbtide.model.refs import Ref

_FIRST_BACKOFF = 30.0
_LONGEST_BACKOFF = 900.0
_STRIKES = 3  # In a row, before the back-off covers every object.
_MOST_SCRIPTS = 4096


@dataclass(slots=True)
class _Backoff:
    strikes: int = 0
    until: float = 0.0
    reason: str = ""

    def strike(self, reason: str, now: float, *, grace: int = 0) -> None:
        self.strikes += 1
        self.reason = reason
        if self.strikes > grace:
            self.until = now + min(_FIRST_BACKOFF * 2 ** min(self.strikes - grace - 1, 10), _LONGEST_BACKOFF)


@dataclass(slots=True)
class _ScriptState:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    proven: bool = False
    overall: _Backoff = field(default_factory=_Backoff)
    by_object: dict[Ref, _Backoff] = field(default_factory=dict)


class Runner:
    """A script has one worker at a time, and those that have yet to end in time share half the workers."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._pool = Pool()
        self._unproven = asyncio.Semaphore(WORKERS // 2)
        self._states: dict[tuple[str, str], _ScriptState] = {}

    async def run(self, language: str, source: str, obj: Obj) -> Any:
        """The worker's reply. Raises ScriptError."""
        state, ref = self._state_of((language, source)), ref_of(obj)
        async with state.lock:
            for backoff in (state.overall, state.by_object.get(ref)):
                if backoff and self._clock() < backoff.until:
                    raise ScriptError(backoff.reason)
            try:
                async with nullcontext() if state.proven else self._unproven:
                    reply = await self._pool.run(language, source, obj)
            except Runaway as error:
                state.proven = False
                if ref not in state.by_object:  # One awkward object must not cost the others their check.
                    state.overall.strike(str(error), self._clock(), grace=_STRIKES - 1)
                state.by_object.setdefault(ref, _Backoff()).strike(str(error), self._clock())
                raise
            state.proven, state.overall = True, _Backoff()
            state.by_object.pop(ref, None)
            return reply

    async def close(self) -> None:
        await self._pool.close()

    def _state_of(self, script: tuple[str, str]) -> _ScriptState:
        state = self._states[script] = self._states.pop(script, _ScriptState())
        if len(self._states) > _MOST_SCRIPTS:
            del self._states[next(iter(self._states))]
        return state
