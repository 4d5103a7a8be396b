"""The deletion side of one Application's loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ebbtide.argo.application import Application
from ebbtide.controller import report
from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions import departure
from ebbtide.controller.deletions.heirs import awaited_successor
from ebbtide.controller.deletions.teardown import Teardown
from ebbtide.controller.resolving import ResolvedApp
from ebbtide.controller.syncs.comparing import Comparer
from ebbtide.controller.syncs.restoring import restore_stopped
from ebbtide.engine import records
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import texts

_PATIENCE = 2.0  # Seconds. A destination that takes longer is reported, or keeps an abandoned record.


class Leaving:
    """`retry_later` asks for another pass, with a back-off. `observed` hears what `--observe` would do."""

    def __init__(
        self,
        commons: Commons,
        name: str,
        teardown_of: Callable[[str], Teardown],
        retry_later: Callable[[], None],
        observed: Callable[[str], None],
    ) -> None:
        self._commons, self._name, self._teardown_of = commons, name, teardown_of
        self._retry_later, self._observed = retry_later, observed
        self._teardown: Teardown | None = None
        self._resolved: ResolvedApp | None = None
        self._seen_through = False
        self._has_begun = False  # Its turn has come in a teardown.

    def is_due(self, application: Application) -> bool:
        return application.deleting or (bool(self._commons.doomed_by(self._name)) and application.cascades)

    async def depart(self, application: Application, comparer: Comparer) -> None:
        """One pass over an Application that is due. Its sync has been stopped."""
        self._commons.forget(self._name)
        if application.deleting and not application.holds_up_deletion:
            self.withdraw()
            return
        if not self._commons.turns.is_known(application):
            return
        slow = asyncio.create_task(self._say_if_slow(application))
        try:
            try:
                leaving = await departure.prepare(self._commons, comparer, application)
            finally:
                slow.cancel()
        except EbbtideError as error:
            self.withdraw()
            await departure.complain(self._commons, application, error)
            if self._commons.store.read_only:
                self._observed(f"is being deleted: would wait, since {error}")
            self._retry_later()
            return
        self._resolved = leaving.resolved
        if await self._awaits_successor(application):
            return
        if self._commons.store.read_only:
            self._observed(await report.of_departure(self._commons, leaving))
            return
        teardown = self._teardown_of(leaving.resolved.destination.reach)
        if teardown is not self._teardown:
            self.withdraw()
        self._teardown, self._has_begun = teardown, not leaving.idle
        teardown.join(leaving)
        if leaving.waiting and application.deleting:
            await departure.say(self._commons, application, "DeletionInProgress", leaving.waiting)

    async def _awaits_successor(self, application: Application) -> bool:
        """Until then it is in no teardown, where another app's needs could have its objects go early."""
        commons = self._commons
        if self._has_begun or not application.cascades or commons.store.read_only:
            return False
        if (awaited := awaited_successor(commons, application)) is None:
            return False
        self.withdraw()
        commons.others.listen(self._name, awaited.name)
        self._retry_later()
        if application.deleting:
            message = f"{awaited.reason}, and may want its objects; {departure.way_out(application)}"
            await departure.say(commons, application, "DeletionInProgress", message)
        return True

    async def _say_if_slow(self, application: Application) -> None:
        await asyncio.sleep(_PATIENCE)
        told = any(kind.startswith("Deletion") for kind in texts(application.obj, "status.conditions.type"))
        if application.deleting and not told:
            message = f"waiting for its destination or source to answer; {departure.way_out(application)}"
            await departure.say(self._commons, application, "DeletionInProgress", message)

    async def abandon(self, resolved: ResolvedApp | None) -> None:
        """The Application has gone. If its objects were left behind, its record must not claim them."""
        self.withdraw()
        resolved, seen_through = self._resolved or resolved, self._seen_through
        self._resolved, self._seen_through = None, False
        if resolved and not seen_through and not self._commons.store.read_only:
            self._commons.metrics.forget(resolved.application.obj)
            with suppress(EbbtideError, TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    await restore_stopped(resolved)
            with suppress(EbbtideError, TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    await records.remove(resolved.destination.client, resolved.app((), (), {}))

    def withdraw(self) -> None:
        """From its teardown, if it is in one."""
        if self._teardown:
            self._seen_through = self._teardown.leave(self._name)
            self._commons.spare(self._name)
        self._teardown, self._has_begun = None, False
