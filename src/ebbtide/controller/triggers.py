"""Which keys each event adds to the work queue. An event is only a hint: reconcilers read the state."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakSet

from ebbtide.argo.application import REFRESH, RESOURCE, SET_RESOURCE, Application
from ebbtide.controller import caching
from ebbtide.controller.argocd_cache.views import AppViews
from ebbtide.controller.control_plane import Change, ControlPlane
from ebbtide.controller.deletions.schedule import Schedule
from ebbtide.controller.destinations import GRACE, Destination
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.queue import Work, WorkQueue
from ebbtide.controller.refreshes.states import NEW_KINDS, AppStates
from ebbtide.controller.refreshes.summary import NOTHING
from ebbtide.controller.scope import Scope
from ebbtide.controller.sets.states import SetStates
from ebbtide.controller.store import Store
from ebbtide.kube import Cache, Entry
from ebbtide.model import kinds
from ebbtide.model.applications import listed_objects
from ebbtide.model.objects import Obj, table, terminating
from ebbtide.model.tracking import application_key
from ebbtide.needs.keys import by_owner

# The parts of an Application or a set. A change to one of the first cuts short a reconcile that is running.
_URGENT = frozenset({"uid", "deletionTimestamp", "spec"})
_INTENT = _URGENT | {"labels", "annotations", "finalizers", "ownerReferences"}
_FOR_SYNC = _INTENT | {"operation", "operationState", "sync"}
_BETWEEN_APPS = _URGENT | {"annotations", "operation", "sync", "health"}

# In seconds. Work that costs more for more Applications is put off for longer, so that its share stays flat.
_ORDER_PER_APP = 0.0005
_SET_NEWS_PER_APP, _LONGEST_SET_NEWS = 0.005, 30.0
_SUMMARY_BATCH = 0.2  # A rollout changes many Pods.

log = logging.getLogger("ebbtide")


@dataclass
class Triggers:
    control: ControlPlane
    scope: Scope
    store: Store
    states: AppStates
    sets: SetStates
    schedule: Schedule
    metrics: Metrics
    queue: WorkQueue
    views: AppViews | None = None
    _indexed_by: object = None  # The settings that decide whose an object is, and what is kept of it.
    _caches: WeakSet[Cache] = field(default_factory=WeakSet)
    _led: bool = False
    _warned: set[str] = field(default_factory=set)

    def changed(self, change: Change) -> None:
        """In the control plane."""
        if change.kind == RESOURCE.kind:
            self._application_changed(change)
        elif change.kind == SET_RESOURCE.kind:
            self._set_changed(change)
        elif _changed_parts(change.old, change.new) <= {"metadata", "resourceVersion", "finalizers"}:
            self.queue.add(Work.CREDENTIALS)  # It is most likely the controller's own write.
        else:
            self.everything()

    def share_changed(self) -> None:
        if self.scope.leads and not self._led:  # Only now do the sets begin to say what they want.
            self._led = True
            for key in self.control.sets:
                self.sets.changed(key)
        self.everything()

    def everything(self) -> None:
        """At the start, and when settings, a project, a Secret or this replica's share have changed."""
        settings = self.control.settings
        indexed_by = settings.tracking, settings.exclusions, self.views and self.views.sketcher.premises
        if self._indexed_by not in (None, indexed_by):
            for cache in {self.control.client.cache, *self._caches}:
                cache.reindex()
        self._indexed_by = indexed_by
        for warning in sorted(set(self.control.complaints) - self._warned):
            self._warned.add(warning)
            log.warning(warning)
        for key, application in self.control.applications.items():
            self._application(key, application, sync=True)
        for key in self.control.sets:
            self.sets.regenerate(key, math.inf)
            self.queue.add(Work.SET, key)
        self._add(Work.PROJECT, self.control.projects)
        self.queue.add(Work.CREDENTIALS)
        self.queue.add(Work.ORDER)
        self.queue.add(Work.CONNECTIONS, after=GRACE)
        self.queue.add(Work.CLUSTER_INFO, after=GRACE)

    def subscribe(self, destination: Destination) -> None:
        cache = destination.client.cache
        self._caches.add(cache)
        sketcher = self.views.sketcher if self.views else None
        cache.transform = caching.transform(self.control, destination.cluster.server, sketcher)
        self.queue.add(Work.CLUSTER_INFO, after=GRACE)
        cache.handlers[destination] = partial(self._object_changed, destination)

    def is_at_work_on(self, server: str) -> bool:
        """Whether any Application of that cluster has yet to be let go of, or a deletion is running there."""
        clusters = (state.resolved.destination.cluster for state in self.states.values() if state.resolved)
        deleting = (key.name for key in self.queue.running() if key.work is Work.DELETION)
        return any(each.server == server for each in clusters) or any(
            self.schedule.servers[r] == server for r in deleting
        )

    def _object_changed(self, destination: Destination, old: Entry | None, new: Entry | None) -> None:
        entry, followers = new or old, self.states.followers
        assert entry is not None
        before, after = caching.note_of(old), caching.note_of(new)
        self.metrics.cluster_event(destination.cluster.server, entry.ref.kind)
        stamped = application_key(after.instance)
        self._add(Work.DRIFT, {*followers[entry.ref], *[stamped] * bool(self.states.get(stamped))})
        if self.views:
            self.views.object_changed(destination, old, new)
        same = before.has_same_parents(after) and before.summary == after.summary
        if entry.ref.kind == kinds.CRD:
            destination.kinds_changed()
            self._add(Work.REFRESH, followers[NEW_KINDS])
            self._add(Work.SYNC, followers[NEW_KINDS])
        elif not same and (before.owners or after.owners):
            shows = before.summary != NOTHING or after.summary != NOTHING
            if shows or entry.ref.kind == kinds.POD or destination.client.cache.find(by_owner(entry.uid)):
                for each in filter(None, (old, new)):
                    for above in caching.ancestors(self.control, destination, each):
                        self._add(Work.DRIFT, followers[above.ref], after=_SUMMARY_BATCH)

    def _application_changed(self, change: Change) -> None:
        key, applications = change.key, self.control.applications
        parts, new = _changed_parts(change.old, change.new), applications.get(key)
        old = Application(change.old, self.control.namespace) if change.old else None
        asked = new and new.refresh and new.refresh != (old and old.refresh)
        if parts & _INTENT or asked or key not in self.store.writing:
            urgent = bool(parts & _URGENT or (new and new.deleting and "finalizers" in parts))
            self._application(key, new, urgent=urgent and key not in self.schedule.finished)
        if parts & _FOR_SYNC:
            self.queue.add(Work.SYNC, key)
        both = [each for each in (old, new) if each]
        if parts & _BETWEEN_APPS:
            related = {
                *(k for each in both for k in each.dependencies),
                *(a.key for a in applications.dependants(key)),
            }
            self._add(Work.REFRESH, related - {key})
            self._add(Work.SYNC, related - {key})
        if old and applications.contesting() and (new is None or "resources" in parts):
            released = set(listed_objects(old.obj, wanted=True)) - applications.wanted_by(key)
            wanting = {other for ref in released for other in applications.wanting(ref)}
            self._add(Work.REFRESH, wanting if new else applications.contesting())
        if key in applications.contesting() and parts & {"conditions", "resources"}:
            # Config that the other app keeps only while it is in use is listed as if it were wanted.
            self._add(
                Work.REFRESH,
                {k for ref in applications.wanted_by(key) for k in applications.wanting(ref)} - {key},
            )
        if self.schedule.positions or applications.deleting():
            self._order()
        for appset in {*(each.set_key for each in both), *self.sets.wanting(key)} - {""}:
            self._set(appset, only_news=parts.isdisjoint(_INTENT))
        if parts & {"uid", "spec", "ownerReferences"}:
            self.queue.add(Work.CREDENTIALS)
            if old and terminating(self.control.projects.get(old.project, {})):
                self.queue.add(Work.PROJECT, old.project)

    def _application(
        self, key: str, application: Application | None, *, urgent: bool = False, sync: bool = False
    ) -> None:
        taken = application is not None and self.scope.takes(application)
        if application and taken:
            self.states.of(application)  # From now on, a deletion waits to hear what it wants.
        stop = urgent or (
            not taken and self.states.get(key) is not None and key not in self.schedule.finished
        )
        if stop:
            self.queue.add(Work.POLL, key, interrupt=True)
        if sync:
            self.queue.add(Work.SYNC, key)
        self.queue.add(Work.REFRESH, key, interrupt=stop)

    def _set_changed(self, change: Change) -> None:
        parts = _changed_parts(change.old, change.new)
        if parts & _URGENT:
            self.sets.changed(change.key)
            self.queue.add(Work.SET, change.key, interrupt=True)
            self.queue.add(Work.CREDENTIALS)
        else:  # The leader wrote that status itself, but another replica learns from it who leaves.
            self._set(change.key, only_news=self.scope.leads and parts.isdisjoint(_INTENT))
        if change.old and (
            "annotations" in parts or change.new is None
        ):  # They have its options for deletion.
            owned = self.control.owned_by(self.control.view(change.old)).values()
            self._add(Work.REFRESH, (each.key for each in owned if each.key in self.schedule.positions))
        if self.schedule.positions:
            self._order()

    def _set(self, key: str, *, only_news: bool) -> None:
        """In a rollout, an app's health is what lets the next step begin."""
        appset, size = self.control.sets.get(key), self.sets.size(key)
        waits = only_news and appset and not appset.strategy.rolling
        self.queue.add(Work.SET, key, after=min(size * _SET_NEWS_PER_APP, _LONGEST_SET_NEWS) if waits else 0)

    def _order(self) -> None:
        size = len(self.schedule.positions) and len(self.schedule.positions) + len(self.states.uncompared)
        self.queue.add(Work.ORDER, after=_ORDER_PER_APP * size)

    def _add(self, work: Work, keys: Iterable[str], after: float = 0) -> None:
        for key in keys:
            self.queue.add(work, key, after=after)


def _changed_parts(old: Obj | None, new: Obj | None) -> set[str]:
    """The fields that differ, of the object itself, its metadata and its status."""
    found = set()
    for before, after in (
        (old or {}, new or {}),
        *((table(old, p), table(new, p)) for p in ("metadata", "status")),
    ):
        found |= {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    if "annotations" in found and _annotations(old) == _annotations(new):
        found.discard("annotations")
    return found


def _annotations(obj: Obj | None) -> Obj:
    return {key: value for key, value in table(obj, "metadata.annotations").items() if key != REFRESH}
