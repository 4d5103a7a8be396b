"""Deleting Applications. All that leave one cluster are one graph, so none waits on another in a circle."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions.departure import Departure, complain, finish
from ebbtide.controller.deletions.rounds import Round
from ebbtide.model.errors import EbbtideError
from ebbtide.model.policy import Precedence

# In seconds.
_GATHER_FOR = 0.05  # After a round is cut short: those that come in a crowd then share the next.
_STEADY_WITHIN = 3.0
_EXPECTED_FOR = 10.0
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 30.0


class Teardown:
    """Whenever an app joins or leaves, the running round is cut short. The journal makes that safe."""

    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self._members: dict[str, Departure] = {}
        self._joined_at: dict[str, float] = {}
        self._finished: dict[str, str] = {}  # By name, the UID. A pass that began earlier may still join.
        self._inferred: dict[str, dict[tuple[str, ...], Precedence]] = {}
        self._finishing: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._round: Round | None = None
        self._retry = _FIRST_RETRY
        self._timer: asyncio.TimerHandle | None = None

    def join(self, departure: Departure) -> None:
        name = departure.name
        if self._finished.get(name) == departure.application.uid:
            return
        known, self._members[name] = self._members.get(name), departure
        if known is None or known.essence != departure.essence:
            self._joined_at[name], self._retry = time.monotonic(), _FIRST_RETRY
            self._changed.set()

    def leave(self, name: str) -> bool:
        """Whether its deletion had been seen through."""
        self._joined_at.pop(name, None)
        self._inferred.pop(name, None)
        if self._members.pop(name, None):
            self._changed.set()
            if self._round:  # Its objects may now be meant to stay, so there is no waiting for a good moment.
                self._round.steady.set()
        return self._finished.pop(name, None) is not None

    async def run(self) -> None:
        try:
            while True:
                await self._changed.wait()
                self._changed.clear()
                if self._timer:
                    self._timer.cancel()
                self._timer = None
                if self._awaits_company():
                    self._timer = asyncio.get_running_loop().call_later(_GATHER_FOR, self._changed.set)
                    await asyncio.sleep(_GATHER_FOR / 5)
                else:
                    await self._until_changed()
        finally:
            for task in self._finishing:
                task.cancel()
            await asyncio.gather(*self._finishing, return_exceptions=True)

    async def _until_changed(self) -> None:
        round_ = self._round = Round(
            self._commons,
            dict(self._members),
            self._inferred,
            self._finish,
            self._try_again_later,
            self._expects_others,
        )
        task = asyncio.create_task(round_.play())
        try:
            await self._changed.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_STEADY_WITHIN):
                    while not round_.steady.is_set():
                        await round_.steady.wait()
        finally:
            cut_short = task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            self._round = None
        if cut_short:
            await asyncio.sleep(_GATHER_FOR)

    def _try_again_later(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(self._retry, self._changed.set)
            self._retry = min(self._retry * 2, _LONGEST_RETRY)

    def _awaits_company(self) -> bool:
        """The order among a set's apps shows only when all of them are in the plan."""
        control, since = self._commons.control, time.monotonic() - _EXPECTED_FOR
        servers = {
            member.resolved.destination.cluster.server
            for name, member in self._members.items()
            if member.turn and self._joined_at[name] > since
        }
        outside = (
            control.applications.keys() - self._members.keys() - self._finished.keys() if servers else ()
        )
        return any(
            (cluster := control.known_cluster(other)) and cluster.server in servers
            for other in filter(None, map(control.application, outside))
            if other.set_name and other.cascades and self._commons.turns.is_coming(other)
        )

    def _expects_others(self, name: str) -> bool:
        """Whether Applications that were deleted along with this one may have yet to join."""
        if time.monotonic() - self._joined_at.get(name, 0) > _EXPECTED_FOR:
            return False
        control = self._commons.control
        outside = control.applications.keys() - self._members.keys() - self._finished.keys()
        return any(
            other.cascades and (other.deleting or self._commons.doomed_by(other.name))
            for other in filter(None, map(control.application, outside))
        )

    def _finish(self, member: Departure, withheld: Sequence[str]) -> None:
        """Apart from the round, which may be cut short at any moment."""

        async def conclude() -> None:
            try:
                await finish(self._commons, member, withheld)
            except EbbtideError as error:
                await complain(self._commons, member.application, error)
                await asyncio.sleep(_FIRST_RETRY)
                self._finished.pop(member.name, None)
                self._commons.wake(member.name)

        latest = self._members.get(member.name)
        if latest and latest.essence == member.essence:
            del self._members[member.name]
            self._finished[member.name] = member.application.uid
            task = asyncio.create_task(conclude())
            self._finishing.add(task)
            task.add_done_callback(self._finishing.discard)
