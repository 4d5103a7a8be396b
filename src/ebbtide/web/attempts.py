"""Whether a command-line app is failing. Its record says only that an operation has not finished."""

from typing import NamedTuple

from ebbtide.engine import records
from ebbtide.health import State
from ebbtide.kube import Client
from ebbtide.model.app import App
from ebbtide.model.errors import tolerating
from ebbtide.model.refs import some
from ebbtide.model.resources import LEASES
from ebbtide.model.status import AppStatus
from ebbtide.web.leases import Renewals
from ebbtide.web.picture import Subject
from ebbtide.web.summaries import degraded

LOOK_AGAIN = 3.0  # Seconds. No event tells of a Lease that is no longer renewed.


class Attempt(NamedTuple):
    running: str  # "Syncing", "Deleting" or nothing.
    failures: list[str]


class Attempts:
    def __init__(self, client: Client) -> None:
        self._client, self._renewals = client, Renewals()
        self.errors: dict[Subject, str] = {}  # Why an operation that a page started has failed.

    async def of(self, status: AppStatus) -> Attempt:
        subject, running = Subject("app", status.namespace, status.name), ""
        failures = [f"Record: {status.message}"] if status.message else []
        if not status.unfinished:
            self.errors.pop(subject, None)
        elif await self._is_running(App(status.name, status.namespace)):
            self.errors.pop(subject, None)  # It was an earlier operation's.
            running = "Syncing" if status.unfinished == "sync" else "Deleting"
        else:
            unknown = f"the last {status.unfinished} failed or was cut short; run it again to see why"
            if status.unfinished == "sync":
                behind = (each for each in status.objects if each.health != State.HEALTHY)
                left = some((f"{each.ref} is {each.health.lower()}" for each in behind), 3)
                unknown += left and f" ({left})"
            failures.append(f"{status.unfinished.capitalize()}: {self.errors.get(subject, unknown)}")
        if status.health == State.DEGRADED:
            failures.append(
                degraded((o.ref, o.message) for o in status.objects if o.health == State.DEGRADED)
            )
        return Attempt(running, failures)

    async def _is_running(self, app: App) -> bool:
        ref = LEASES.kind.ref(app.home, app.record_name)
        with tolerating(403):
            if lease := await self._client.get(LEASES, *ref[1:]):
                return not self._renewals.has_lapsed(ref, lease)
        stored = await records.read(self._client, app)  # The operation may have ended since it was read.
        return not (stored and stored.record.operation)
