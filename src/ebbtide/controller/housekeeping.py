"""What Argo CD's controller does by the clock: timing syncs out, and letting deleted projects go."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from ebbtide.argo.application import PROJECT_RESOURCE, RESOURCE, RESOURCES_FINALIZER, Application
from ebbtide.argo.parameters import PARAMETERS, SYNC_TIMEOUT
from ebbtide.argo.permits import lists_namespace
from ebbtide.argo.values import moment
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.store import MANAGER, Store
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, terminating, text, texts

_TICK = 1.0  # Seconds.

log = logging.getLogger("ebbtide")


class Housekeeping:
    """`takes` says whether an app is this replica's, and `keeps_projects` whether the projects are."""

    def __init__(
        self,
        control: ControlPlane,
        store: Store,
        takes: Callable[[Application], bool],
        keeps_projects: Callable[[], bool],
    ) -> None:
        self._control, self._store, self._takes, self._keeps_projects = control, store, takes, keeps_projects
        self._failure = ""

    async def run(self) -> None:
        while not self._store.read_only:
            await asyncio.sleep(_TICK)
            try:
                await self._time_syncs_out()
                await self._release_projects()
            except ClusterError as error:
                if str(error) != self._failure:
                    self._failure = str(error)
                    log.warning("cannot yet time a sync out or release a project: %s", error)

    async def _time_syncs_out(self) -> None:
        limit = self._control.parameters.sync_timeout
        for name in list(self._control.applications) if limit else ():
            application = self._control.application(name)
            if application and _is_overdue(application.obj, limit) and self._takes(application):
                await self._terminate(application, limit)

    async def _terminate(self, application: Application, limit: int) -> None:
        """In the way that `ebbtide app terminate-op` does."""
        said = f"the sync has run for over {limit} s, the {SYNC_TIMEOUT} of {PARAMETERS}"
        overdue = False

        def edit(obj: Obj) -> None:
            nonlocal overdue
            if overdue := _is_overdue(obj, limit):
                obj["status"]["operationState"] |= {"phase": "Terminating", "message": said}

        if await self._store.update(application, edit) and overdue:
            self._store.announce_soon(application, "OperationTimedOut", said, warning=True)

    async def _release_projects(self) -> None:
        """A project's finalizer keeps it for as long as an Application is in it."""
        for name, project in list(self._control.projects.items()) if self._keeps_projects() else ():
            finalizers = texts(project, "metadata.finalizers")
            if terminating(project) and RESOURCES_FINALIZER in finalizers and not await self._in_use(project):
                metadata = {
                    "finalizers": [each for each in finalizers if each != RESOURCES_FINALIZER],
                    "resourceVersion": text(project, "metadata.resourceVersion"),
                }
                await self._control.client.patch(
                    PROJECT_RESOURCE, self._control.namespace, name, {"metadata": metadata}, manager=MANAGER
                )

    async def _in_use(self, project: Obj) -> bool:
        home, others = self._control.namespace, texts(project, "spec.sourceNamespaces")

        def is_in_it(obj: Obj) -> bool:
            application = Application(obj, home)
            permitted = application.namespace == home or lists_namespace(others, application.namespace)
            return permitted and application.project == text(project, "metadata.name")

        if any(map(is_in_it, self._control.applications.values())):
            return True
        # The watch may lag, and does not cover other namespaces.
        return any(map(is_in_it, await self._control.client.list(RESOURCE, "" if others else home)))


def _is_overdue(application: Obj, limit: int) -> bool:
    started = moment(text(application, "status.operationState.startedAt"))
    running = text(application, "status.operationState.phase") == "Running"
    return running and started is not None and (datetime.now(UTC) - started).total_seconds() > limit
