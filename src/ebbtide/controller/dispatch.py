"""Giving each Application a reconciler, and telling it of what concerns it."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping, Set
from contextlib import suppress
from typing import Any

from ebbtide.argo.application import REFRESH, Application
from ebbtide.argo.pushes import Push, Rejected, event_of
from ebbtide.controller import pausing
from ebbtide.controller.commons import Commons
from ebbtide.controller.deletions.teardown import Teardown
from ebbtide.controller.housekeeping import Housekeeping
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.reconciler import Reconciler
from ebbtide.controller.replicas.shares import Shares
from ebbtide.controller.resolving import Resolver
from ebbtide.controller.sets import Sets
from ebbtide.controller.store import Store
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, dig, text, texts

# A change to any of these cuts short a pass that is under way.
_URGENT = ("metadata.uid", "metadata.deletionTimestamp", "spec")
# A change to any of these concerns the Applications that it depends on, and those that depend on it.
_BETWEEN_APPS = (*_URGENT, "metadata.annotations", "operation", "status.sync", "status.health")

_REPORT_PAUSE = 1.0  # Seconds between reports to one Application that its cluster is paused.

log = logging.getLogger("ebbtide")


class Dispatcher:
    def __init__(
        self, resolver: Resolver, store: Store, metrics: Metrics, shares: Shares, *, beside_argocd: bool
    ) -> None:
        self._control, self._resolver, self._store, self._beside = (
            resolver.control,
            resolver,
            store,
            beside_argocd,
        )
        wake_set = None if beside_argocd or store.read_only else self._wake_set
        self._commons = Commons(resolver, store, metrics, self._wake, wake_set)
        self._shares = shares
        self._sets = Sets(self._commons, self._spawn, lambda: shares.leads, beside_argocd=beside_argocd)
        self._reconcilers: dict[str, Reconciler] = {}
        self._teardowns: dict[str, Teardown] = {}  # By reach.
        self._tasks: set[asyncio.Task[None]] = set()
        self._contesting: set[str] = set()  # Those that may want what another has.
        self._warned: set[str] = set()
        self._pausing: set[str] = set()  # Those being told that their cluster is paused.
        self._housekeeping = Housekeeping(
            self._control, store, self.takes, lambda: shares.leads and not beside_argocd
        )

    async def run(self) -> None:
        async def begin() -> None:
            await self._control.listed.wait()
            log.info(
                "watching %d Applications in %s", len(self._control.applications), self._control.namespace
            )
            for name, obj in list(self._control.applications.items()):
                self._application_changed(name, obj, obj)
            self._settings_changed()
            self._spawn(self._housekeeping.run())
            await self._sets.credentials.run()

        self._spawn(begin())
        try:
            await self._control.follow(self._application_changed, self._sets.changed, self._settings_changed)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def share_changed(self) -> None:
        if not self._control.listed.is_set():
            return
        for name in list(self._control.applications):
            application, reconciler = self._control.application(name), self._reconcilers.get(name)
            if reconciler is None:
                self._wake(name, None)
            elif application and not self.takes(application):
                reconciler.changed("", urgent=True)
        self._sets.settings_changed()

    def is_at_work_on(self, server: str) -> bool:
        clusters = (
            self._control.known_cluster(app)
            for app in map(self._control.application, self._reconcilers)
            if app
        )
        return any(cluster and cluster.server == server for cluster in clusters)

    def doomed_here(self) -> Mapping[str, Set[str]]:
        return self._commons.doomed

    def doomed_elsewhere(self, doomed: Mapping[str, Set[str]]) -> None:
        self._commons.hear_of_doomed(doomed)

    def takes(self, application: Application) -> bool:
        """An app whose cluster is paused is let go of as it is, just as when it passes to another replica."""
        return self._answers_for(application) and not self._control.pause_of(application)

    def _answers_for(self, application: Application) -> bool:
        return self._is_ebbtides(application) and self._shares.holds(application)

    def _is_ebbtides(self, application: Application) -> bool:
        if self._beside:
            return application.skips_reconcile and application.managed
        return application.managed or not application.skips_reconcile

    def on_push(self, headers: Mapping[str, str], body: bytes) -> int:
        """The HTTP status with which to answer a webhook."""
        if not self._control.listed.is_set():
            return 503
        try:
            event = event_of(headers, body, self._control.webhook_secrets)
        except Rejected as error:
            log.warning("a webhook was rejected: %s", error)
            return 401
        push = event if isinstance(event, Push) else None
        concerned = {
            name: urls
            for name in list(self._control.applications)
            if push and (application := self._control.application(name))
            if (
                urls := [
                    str(source.get("repoURL")) for source in application.sources if push.concerns(source)
                ]
            )
        }
        for url in {url for urls in concerned.values() for url in urls}:
            self._resolver.repositories.forget(url)
        for name in concerned:
            self._wake(name, 1)  # The listing has been dropped, so they all share the next one.
        if event:
            self._sets.on_event(event)
        return 200

    def _application_changed(self, name: str, old: Obj | None, new: Obj | None) -> None:
        self._sets.application_changed(name, old, new)
        if reconciler := self._reconcilers.get(name):
            terminated = text(new, "status.operationState.phase") == "Terminating"
            urgent = terminated or any(dig(old, path) != dig(new, path) for path in _URGENT)
            if new is not None:  # It may have been handed back, or told to leave its objects after all.
                now = Application(new, self._control.namespace)
                was_cascading = Application(old or {}, self._control.namespace).cascades
                urgent |= not self.takes(now) or (now.deleting and was_cascading != now.cascades)
            reconciler.changed(text(new, "metadata.resourceVersion"), urgent=urgent)
        else:
            self._wake(name, None)
        contests = new and (
            not new.get("status") or "SharedResourceWarning" in texts(new, "status.conditions.type")
        )
        (self._contesting.add if contests else self._contesting.discard)(name)
        for other in list(self._contesting) if new is None else ():  # Its objects are free to be taken over.
            self._wake(other, None)
        if any(dig(old, path) != dig(new, path) for path in _BETWEEN_APPS):
            named = (
                each
                for obj in (old, new)
                if obj
                for each in Application(obj, self._control.namespace).depends_on
            )
            for other in {*named, *(each.name for each in self._control.dependants(name))} - {name}:
                self._wake(other, None)

    def _settings_changed(self) -> None:
        self._shares.clusters_changed()
        for warning in sorted(set(self._control.complaints) - self._warned):
            self._warned.add(warning)
            log.warning(warning)
        for name, reconciler in self._reconcilers.items():  # These go first, as they may be writing.
            if (application := self._control.application(name)) and self._control.pause_of(application):
                reconciler.changed("", urgent=True)
        for name in list(self._control.applications):
            self._wake(name, None)
        self._sets.settings_changed()
        self._spawn(self._resolver.destinations.close_outdated())

    def _wake_set(self, name: str) -> None:
        self._sets.wake(name)

    def _wake(self, name: str, max_age: float | None) -> None:
        application = self._control.application(name)
        if name not in self._reconcilers and application and self.takes(application):
            self._reconcilers[name] = Reconciler(self._commons, name, self._teardown_of, self.takes)
            self._spawn(self._reconcile(name))
        if reconciler := self._reconcilers.get(name):
            reconciler.wake(max_age)
        elif application and self._answers_for(application):
            if name not in self._pausing and not pausing.is_reported(self._control, application):
                self._pausing.add(name)
                self._spawn(self._report_pause(application))
        elif (
            max_age is not None and application and self._is_ebbtides(application) and not application.refresh
        ):
            self._spawn(self._ask_for_refresh(application))

    async def _report_pause(self, application: Application) -> None:
        name = application.name
        if not application.pause_message:
            log.info(self._control.pause_of(application), extra={"app": name})
        try:
            await pausing.report(self._control, self._store, application)
        except ClusterError as error:
            log.warning("cannot say that its cluster is paused: %s", error, extra={"app": name})
        if name not in self._reconcilers:
            self._store.forget(name)
        await asyncio.sleep(_REPORT_PAUSE)
        self._pausing.discard(name)
        if not self._store.read_only:  # It may have changed meanwhile, or the write have failed.
            self._wake(name, None)

    async def _ask_for_refresh(self, application: Application) -> None:
        """It is another replica's."""

        def edit(obj: Obj) -> None:
            obj["metadata"].setdefault("annotations", {}).setdefault(REFRESH, "normal")

        with suppress(ClusterError):  # It is polled too.
            await self._store.update(application, edit)
        if application.name not in self._reconcilers:
            self._store.forget(application.name)

    async def _reconcile(self, name: str) -> None:
        version = ""
        try:
            await self._reconcilers[name].run()
            version = text(self._control.applications.get(name), "metadata.resourceVersion")
        finally:
            del self._reconcilers[name]
            self._store.forget(name)
        if version:  # It may have come back while its reconciler was winding up.
            await asyncio.sleep(0.2)
            self._wake(name, None)
            if (application := self._control.application(name)) and not self._answers_for(application):
                log.info("the Application is no longer this controller's", extra={"app": name})

    def _teardown_of(self, reach: str) -> Teardown:
        if reach not in self._teardowns:
            self._teardowns[reach] = Teardown(self._commons)
            self._spawn(self._teardowns[reach].run())
        return self._teardowns[reach]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a task failed: %s", error, exc_info=error)
