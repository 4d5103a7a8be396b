"""Saying in an Application's conditions how its deletion fares."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from ebbtide.argo.application import Application
from ebbtide.controller.clock import Clock
from ebbtide.controller.recorder import explained
from ebbtide.controller.refreshes.status import set_conditions, set_health
from ebbtide.controller.resolving import InvalidSpec
from ebbtide.controller.store import Store
from ebbtide.health import State
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj

IN_PROGRESS, ERROR = "DeletionInProgress", "DeletionError"


def way_out(application: Application) -> str:
    return f"to give up its objects instead, run `ebbtide app delete {application.key} --cascade=false`"


@dataclass
class Reporter:
    store: Store
    clock: Clock

    async def say(self, application: Application, kind: str, message: str) -> None:
        def edit(obj: Obj) -> None:
            set_conditions(obj, [(kind, message.replace("\n", "; "))], self.clock.timestamp())
            if application.deleting:
                set_health(obj["status"], State.PROGRESSING, self.clock.timestamp())

        with suppress(ClusterError):  # The deletion matters more than news of it.
            await self.store.update(application, edit)

    @asynccontextmanager
    async def if_slow(self, applications: Sequence[Application], patience: float) -> AsyncIterator[None]:
        """Should the block take longer, say so on those that say nothing of their deletion yet."""

        async def say_later() -> None:
            await asyncio.sleep(patience)
            for each in applications:
                if each.deleting and not each.deletion_message:
                    await self.say(
                        each, IN_PROGRESS, f"waiting for its destination or source to answer; {way_out(each)}"
                    )

        saying = asyncio.create_task(say_later())
        try:
            yield
        finally:
            saying.cancel()

    async def complain(self, application: Application, error: Exception) -> None:
        advice = f"; {way_out(application)}" if isinstance(error, ClusterError | InvalidSpec) else ""
        await self.say(application, ERROR, explained(error, app=application.key) + advice)
