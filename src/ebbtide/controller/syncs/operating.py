"""Starting, stopping and concluding an Application's operations, one at a time."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from ebbtide.argo.application import Application
from ebbtide.controller.commons import Commons
from ebbtide.controller.syncs.comparing import Comparer
from ebbtide.controller.syncs.publishing import publish
from ebbtide.controller.syncs.status import Comparison
from ebbtide.controller.syncs.syncing import UNFINISHED, Syncing
from ebbtide.model.errors import ApiError, ClusterError
from ebbtide.model.objects import Obj, dig, text

_LULL, _CROWDED_LULL, _LONGEST_ENDING = 1.0, 5.0, 10.0  # Seconds.
_PAUSE = 2.0  # Seconds before an operation whose end could not be stored is resumed.
_TARGET = ("spec", "status.sync.revision", "status.sync.revisions")

log = logging.getLogger("ebbtide")


class Operations:
    """`wake` asks for a pass. `about_to_look` hears of a comparison that is made outside one."""

    def __init__(
        self,
        commons: Commons,
        comparer: Comparer,
        wake: Callable[[], None],
        about_to_look: Callable[[Application], None],
    ) -> None:
        self._commons, self._store, self._comparer = commons, commons.store, comparer
        self._wake, self._about_to_look = wake, about_to_look
        self._begun = asyncio.Event()
        self._current: tuple[Syncing, asyncio.Task[None]] | None = None
        self._refusal = ""

    @property
    def running(self) -> bool:
        return self._current is not None

    async def tend(self, application: Application, *, fresh: bool = False) -> Application:
        """Start, stop or nudge the sync, as the Application now says. A `fresh` one was written just now."""
        if self._store.read_only or (self._current and self._current[0].ending):
            return application
        operation, phase = application.obj.get("operation"), _phase(application.obj)
        withdrawn = self._current[0].operation != operation if self._current else not operation
        if phase == "Terminating" or (withdrawn and (self._current or phase == "Running")):
            application = await self.stop(application, "Operation terminated")
        if self._current:
            self._current[0].nudge(application)
        elif application.obj.get("operation"):
            # It may have ended since this version was read.
            current = application if fresh else await self._store.read(application.name)
            if current and current.uid == application.uid and current.obj.get("operation"):
                syncing = Syncing(self._commons, self._comparer, current)
                self._begun.clear()
                self._current = syncing, asyncio.create_task(self._perform(syncing, current))
        return application

    async def lull(self) -> None:
        """Give the sync a while, since its own writes would otherwise keep the comparison going round."""
        if self._current:
            syncing, task = self._current
            await self._begun.wait()
            crowded = self._commons.pace.is_full("sync", syncing.application)
            await asyncio.wait([task], timeout=_CROWDED_LULL if crowded else _LULL)
            if syncing.ending:
                await asyncio.wait([task], timeout=_LONGEST_ENDING)

    def compared(self, application: Application, comparison: Comparison) -> None:
        if self._current:
            self._current[0].compared(application, comparison)

    async def stop(self, application: Application, reason: str) -> Application:
        if self._store.read_only or not (self._current or _pending(application.obj)):
            return application
        syncing = self._current[0] if self._current else Syncing(self._commons, self._comparer, application)
        await self.drop()
        stopped = False

        def edit(obj: Obj) -> None:
            nonlocal stopped
            if stopped := _pending(obj):
                syncing.conclude(obj, "Failed", reason)

        updated = await self._store.update(application, edit)
        if stopped:
            syncing.announce("Failed", reason)
        return updated or application

    async def drop(self) -> None:
        """Let go of the sync, and leave the Application as it is, for whoever resumes it."""
        if self._current:
            self._current[1].cancel()
            await asyncio.wait([self._current[1]])
            self._current = None
            self._begun.set()

    async def _perform(self, syncing: Syncing, application: Application) -> None:
        settled = False
        try:
            try:
                async with self._commons.pace.slot("sync", application):
                    self._begun.set()
                    phase, message = await syncing.perform()
            except ClusterError:
                raise
            except Exception as error:
                log.exception("a sync failed", extra={"app": application.name})
                phase, message = "Error", f"internal error: {type(error).__name__}; see the controller's log"
            syncing.ending = True
            settled = await self._conclude(syncing, application, phase, message)
        except Exception as error:  # The operation is still there, and the next pass resumes it.
            unexpected = not isinstance(error, ClusterError)
            log.error("cannot record a sync: %s", error, exc_info=unexpected, extra={"app": application.name})
            if isinstance(error, ApiError) and str(error) != self._refusal:  # The status cannot say it.
                self._refusal = str(error)
                said = f"the status cannot be stored: {error}"
                self._store.announce_soon(application, "StatusRefused", said, warning=True)
            await asyncio.sleep(_PAUSE)
        finally:
            self._current = None
            self._begun.set()
            if not settled:
                self._wake()

    async def _conclude(self, syncing: Syncing, application: Application, phase: str, message: str) -> bool:
        """Whether nothing is left to decide. A success and the status that it led to are written as one."""
        edit, settled = partial(syncing.conclude, phase=phase, message=message), False
        if phase != "Succeeded":
            await self._store.update(application, edit)
        else:
            async with self._commons.pace.slot("conclude", application), self._comparer.turn:
                self._about_to_look(application)
                name = application.name
                current = await self._store.recall(name, self._commons.control.application(name))
                if current is None or current.uid != application.uid:
                    return False
                comparison = await self._comparer.look(current)
                stored = await publish(self._store, current, comparison, edit, always=True)
            settled = bool(stored and _is_at_rest(stored, application))
        syncing.announce(phase, message)
        return settled


def _is_at_rest(now: Application, before: Application) -> bool:
    same = all(dig(now.obj, path) == dig(before.obj, path) for path in _TARGET)
    return same and text(now.obj, "status.sync.status") == "Synced" and not now.obj.get("operation")


def _phase(obj: Obj) -> str:
    return text(obj, "status.operationState.phase")


def _pending(obj: Obj) -> bool:
    return bool(obj.get("operation")) or _phase(obj) in UNFINISHED
