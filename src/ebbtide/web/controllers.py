"""Whether any controller is there to act on an Application or a set. In doubt, nothing is said."""

import time
from collections.abc import Awaitable, Callable, Hashable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeVar, cast

from ebbtide.argo import workloads
from ebbtide.argo.application import RESOURCE, SET_RESOURCE, SKIP_RECONCILE, Application
from ebbtide.argo.namespaces import home_of
from ebbtide.argo.values import moment
from ebbtide.controller.replicas.shares import BESIDE, LEADER
from ebbtide.engine.reader import select
from ebbtide.kube import Client
from ebbtide.model.errors import tolerating
from ebbtide.model.objects import Obj, kind_of, labels_of, text
from ebbtide.model.resources import LEASES
from ebbtide.web.leases import Renewals
from ebbtide.web.picture import Subject
from ebbtide.web.summaries import foreign_write

T = TypeVar("T")

_COMPARES_WITHIN = timedelta(minutes=10)  # By default, Argo CD compares each app at least every three.
_LEASE_AGE, _ARGO_AGE, _HOME_AGE = 1.0, 10.0, 60.0  # Seconds for which each answer is used again.


class Charge(NamedTuple):
    """All that decides which controller an Application or a set has. Most share one."""

    namespace: str
    reported_home: str
    is_set: bool
    skipped: bool  # Argo CD's controller passes it over.
    managed: bool  # Ebbtide's takes it all the same.

    @classmethod
    def of(cls, obj: Obj) -> "Charge":
        app, is_set = Application(obj, ""), kind_of(obj) == SET_RESOURCE.kind
        home = text(obj, "status.controllerNamespace")
        return cls(app.namespace, home, is_set, app.skips_reconcile and not is_set, app.managed)


class Controllers:
    def __init__(self, client: Client) -> None:
        self._client, self._renewals = client, Renewals()
        self._answers: dict[Hashable, tuple[float, Any]] = {}

    async def absence_for(self, subject: Subject) -> str:
        if subject.type == "app":
            return ""
        with tolerating(403):
            resource = SET_RESOURCE if subject.type == "set" else RESOURCE
            if obj := await self._client.get(resource, subject.namespace, subject.name):
                charge = Charge.of(obj)
                if charge.skipped and not charge.managed:
                    return (
                        f"No controller acts on this Application, as it has the annotation {SKIP_RECONCILE}."
                    )
                return await self.absence(charge)
        return ""

    async def absence(self, charge: Charge) -> str:
        """A sentence that says that no controller is running, or the empty string."""
        client, (namespace, reported, is_set, skipped, managed) = self._client, charge
        home = await self._recent(charge[:2], _HOME_AGE, lambda: home_of(client, namespace, reported))
        with tolerating(403):
            is_running, is_beside = await self._recent(home, _LEASE_AGE, lambda: self._ebbtides(home))
            if is_running and (not is_beside or (skipped and managed)):
                return ""
            kind = "ApplicationSets" if is_set else "Applications"
            said = f"No controller is running for the {kind} in {namespace}"
            if not skipped:
                key = (home, namespace, is_set)
                said = await self._recent(key, _ARGO_AGE, lambda: self._unless_argo_cd(*key, said))
            return said and f"{said}. Their status may be out of date, and syncs and deletions wait for one."
        return ""

    async def _ebbtides(self, home: str) -> tuple[bool, bool]:
        """Whether Ebbtide's controller runs, and whether it takes only the apps that are handed to it."""
        lease = await self._client.get(LEASES, home, LEADER)
        has_lapsed = self._renewals.has_lapsed(LEASES.kind.ref(home, LEADER), lease)
        return not has_lapsed, labels_of(lease or {}).get(BESIDE) == "true"

    async def _unless_argo_cd(self, home: str, namespace: str, is_set: bool, absence: str) -> str:
        """Argo CD's controllers hold no Lease. Outside the cluster, only what they write tells of them."""
        if found := await workloads.controllers_in(self._client, home):
            wanted = workloads.SETS if is_set else workloads.APPLICATIONS
            running = map(workloads.controller_in, filter(workloads.is_running, found))
            return "" if wanted in running else absence
        if not (apps := await select(self._client, RESOURCE, namespace, metadata_only=True)):
            sets = await select(self._client, SET_RESOURCE, namespace, metadata_only=True)
            return "" if any(foreign_write(each, "conditions") for each in sets) else absence
        if not (last := moment(max(map(foreign_write, apps)))):
            return absence
        silent = f"No controller has compared the Applications in {namespace} since {last:%Y-%m-%d %H:%M} UTC"
        return silent if datetime.now(UTC) - last > _COMPARES_WITHIN else ""

    async def _recent(self, key: Hashable, age: float, read: Callable[[], Awaitable[T]]) -> T:
        if key not in self._answers or time.monotonic() - self._answers[key][0] > age:
            answer = await read()
            self._answers[key] = time.monotonic(), answer
        return cast(T, self._answers[key][1])
