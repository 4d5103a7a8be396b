"""Having a running Argo CD let go of Applications, one at a time.

`skip-reconcile` only keeps new work out of Argo CD's queue: what is queued or running goes on, and may
start a sync. So a refresh is asked for first, and the annotation is set straight after. That refresh is the
last of the app's work that Argo CD queues, and it ends by removing the request. If the app has no operation
by then, Argo CD has let go. If it has one, the annotation comes off again until that has ended.
"""

import time
from dataclasses import dataclass, field

from ebbtide.argo.application import MANAGED, REFRESH, Application
from ebbtide.argo.workloads import APPLICATIONS
from ebbtide.migration import marks
from ebbtide.migration.installation import Installation
from ebbtide.migration.progress import Event, Progress, TimedOut
from ebbtide.migration.writing import annotate
from ebbtide.tasks import gather

# Seconds. With no workload to be seen either, an Argo CD that answers no request in this time is not running.
_ABSENT_AFTER = 30.0
_ASK_AGAIN_AFTER = 60.0  # Argo CD loses a request when it restarts, and rarely in a race with its own write.


def running_sync(application: Application) -> str:
    return f"the sync of {application.key} to end" if application.obj.get("operation") else ""


@dataclass
class Release:
    installation: Installation
    progress: Progress
    _asked: dict[str, float] = field(default_factory=dict)  # When each app's refresh was asked for.
    _silent_since: float | None = field(default_factory=time.monotonic)

    async def run(self) -> None:
        """Whatever has not been handed over when time runs out is Argo CD's again."""
        client = self.installation.client
        try:
            await self.progress.wait(self._advance_all, "those stay with Argo CD; run this again for them")
        except TimedOut:
            between = filter(marks.is_between, self.installation.applications)
            await gather(annotate(client, each, marks.UNMARKED, as_seen=False) for each in between)
            raise
        if self._is_absent:
            self.progress.warn(
                f"no controller of Argo CD's answered in {_ABSENT_AFTER:g} s, so none seems to run"
            )

    @property
    def _is_absent(self) -> bool:
        if self.installation.workloads_of(APPLICATIONS) or self._silent_since is None or not self._asked:
            return False
        return time.monotonic() - self._silent_since > _ABSENT_AFTER

    async def _advance_all(self) -> list[str]:
        return list(filter(None, await gather(map(self._advance, self.installation.applications))))

    async def _advance(self, application: Application) -> str:
        """Take its next step, and say what it waits for."""
        client, key = self.installation.client, application.key
        letting_go = f"Argo CD to let go of {key}"
        if marks.is_handed_over(application) or marks.is_paused(application):
            return ""
        if key in self._asked and not application.refresh:
            self._silent_since = None
        sync = running_sync(application)
        # Argo CD does nothing for an app whose cluster is paused, and so answers nothing.
        if self._is_absent or self.installation.control.pause_of(application):
            return await self._hand_over(application)
        if not marks.is_between(application):
            if not sync and await self._ask(application):
                self._asked[key] = time.monotonic()
            return sync or letting_go
        is_lost = key not in self._asked or time.monotonic() - self._asked[key] > _ASK_AGAIN_AFTER
        if sync or is_lost:
            await annotate(client, application, marks.UNMARKED)
            return sync or letting_go
        return letting_go if application.refresh else await self._hand_over(application)

    async def _ask(self, application: Application) -> bool:
        """Someone else's request will do as well, since Argo CD has queued that too."""
        client = self.installation.client
        # If the request were the app's only annotation, Argo CD would remove it with all that came meanwhile.
        request = {REFRESH: application.refresh or "normal", MANAGED: marks.BETWEEN}
        return await annotate(client, application, request) and await annotate(
            client, application, marks.WITH_NEITHER, as_seen=False
        )

    async def _hand_over(self, application: Application) -> str:
        if not await annotate(self.installation.client, application, marks.WITH_EBBTIDE):
            return f"Argo CD to let go of {application.key}"
        self.progress.emit(Event("done", f"hand over Application {application.key}"))
        return ""
