"""Keeping each app's tree and managed resources current. Refreshes and events only leave word here."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec

from ebbtide.argo.application import Application
from ebbtide.argo.values import listed
from ebbtide.controller import caching
from ebbtide.controller.argocd_cache.contents import Contents
from ebbtide.controller.argocd_cache.hosts import hosts_of
from ebbtide.controller.argocd_cache.indexing import Sketcher, inferred_parents
from ebbtide.controller.argocd_cache.layout import resources_key, tree_key
from ebbtide.controller.argocd_cache.nodes import node_of
from ebbtide.controller.argocd_cache.resources import Managed, managed, resource_diffs
from ebbtide.controller.argocd_cache.tree import Tree, missing
from ebbtide.controller.argocd_cache.watching import Watches
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.destinations import Destination
from ebbtide.controller.queue import DONE, Reconciler, Result, Work, WorkQueue
from ebbtide.controller.refreshes.states import AppStates
from ebbtide.controller.refreshes.status import Comparison
from ebbtide.controller.resolving import InvalidSpec, ResolvedApp, vet
from ebbtide.engine.indexing import by_app
from ebbtide.engine.planning import ExecutablePlan
from ebbtide.kube import Entry
from ebbtide.model import kinds
from ebbtide.model.applications import listed_ref
from ebbtide.model.objects import Obj, tables, text
from ebbtide.model.tracking import application_key
from ebbtide.plan.goals.hooks import is_hook

# In seconds. The more apps wait and the dearer an app is, the later it is shown, so that syncs come first.
_SOONEST, _PER_WAITING_APP, _LATEST, _PER_SECOND_SPENT = 0.05, 0.04, 15.0, 10
_LULL = 1.0  # For which a sync is left alone. Most end sooner, and only their outcome is shown.
_PATIENCE = 2.0  # With Redis, for a refresh that someone has asked for.

log = logging.getLogger("ebbtide")


@dataclass(slots=True, eq=False)
class _View:
    instance: str
    tree: Tree = field(default_factory=Tree)
    is_compared: bool = False  # If not, only what is live is shown.
    fresh: bytes | None = None  # A comparison that has yet to be shown, as JSON, which takes less memory.
    awaited: bool = False
    cost: float = 0.0  # Of showing it last time.


@dataclass
class AppViews(Reconciler):
    control: ControlPlane
    states: AppStates
    queue: WorkQueue
    sketcher: Sketcher
    contents: Contents
    _views: dict[str, _View] = field(default_factory=dict)
    _waiting: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._watches = Watches(self.control, self._enqueue_above)

    def compared(self, application: Application, comparison: Comparison) -> None:
        if comparison.resources is None or not isinstance(comparison.plan, ExecutablePlan):
            self.not_compared(application)
            return
        view, state = self._view_of(application), comparison.plan.context.decision.state
        try:
            objects = [
                managed(each, comparison.healths.get(each.ref), state) for each in comparison.resources
            ]
            view.is_compared, view.fresh = True, msgspec.json.encode(objects)
        except Exception:  # Whatever a manifest holds, its status is stored and its sync goes on.
            log.exception("its comparison cannot be shown", extra={"app": application.key})
            view.is_compared, view.fresh = False, None
        self._enqueue(application.key)

    def not_compared(self, application: Application) -> None:
        """Its source cannot be rendered, or it is leaving. Its objects are followed all the same."""
        view = self._view_of(application)
        view.is_compared, view.fresh = False, None
        self._enqueue(application.key)

    async def shown(self, key: str) -> None:
        """argocd-server asks for a refresh when it misses a key, and reads Redis once that is answered."""
        if (view := self._views.get(key)) is None or self.contents.is_failing:
            return
        view.awaited = True
        self.queue.add(Work.VIEW, key)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while self.queue.active_for(Work.VIEW, key) is not None:
                    await self.queue.ended(Work.VIEW, key)
        self.contents.rewrite(resources_key(view.instance), tree_key(view.instance))
        await self.contents.written(_PATIENCE)

    def forget(self, key: str, *, gone: bool) -> None:
        """The keys of an app that passes to another controller stay, for that one to replace."""
        self._waiting.discard(key)
        if view := self._views.pop(key, None):
            self._watches.release(key)
            drop = self.contents.delete if gone else self.contents.release
            drop(resources_key(view.instance), tree_key(view.instance))

    def object_changed(self, destination: Destination, old: Entry | None, new: Entry | None) -> None:
        if old and not (new and caching.note_of(old).has_same_parents(caching.note_of(new))):
            self._enqueue_above(destination, old)
        if new:
            self._enqueue_above(destination, new)
            for key in self._watches.needing_every_kind(destination) if new.ref.kind == kinds.CRD else ():
                self._enqueue(key)

    async def reconcile(self, name: str) -> Result:
        self._waiting.discard(name)
        view, application = self._views.get(name), self.control.applications.get(name)
        if view is None or application is None:
            return DONE
        syncing_for = self.queue.active_for(Work.SYNC, name)
        if syncing_for is not None and syncing_for < _LULL and not view.awaited:
            self._enqueue(name, soonest=_LULL / 4)
            return DONE
        view.awaited = False
        await self._watches.rediscover(name)
        if self._views.get(name) is not view:
            return DONE
        began, resolved = time.monotonic(), self._resolved(application, view)
        if resolved is None:  # As in Argo CD. With no managed resources, its server quotes the conditions.
            view.tree, tree = Tree(), Obj()
            self._watches.release(name)
            self.contents.delete(resources_key(view.instance))
        else:
            tree = await self._show(application, view, resolved)
        if self._views.get(name) is view:
            self.contents.put(tree_key(view.instance), tree, channel=resources_key(view.instance))
        view.cost = time.monotonic() - began
        return DONE

    def _resolved(self, application: Application, view: _View) -> ResolvedApp | None:
        """None unless the app may still see the cluster that it was last resolved to."""
        resolved = state.resolved if (state := self.states.get(application.key)) else None
        if resolved is None or view.is_compared:
            return resolved
        try:
            cluster, project = vet(self.control, application, leaving=True, reading=True)
        except InvalidSpec:
            return None
        return replace(resolved, project=project) if cluster == resolved.destination.cluster else None

    async def _show(self, application: Application, view: _View, resolved: ResolvedApp) -> Obj:
        """Stores the managed resources, and gives the tree."""
        destination, labels = resolved.destination, self.sketcher.shown_labels
        cache, fresh, view.fresh = destination.client.cache, view.fresh, None
        stamped = sorted(cache.find(by_app(view.instance)))
        if fresh:
            self._take(view, resolved, msgspec.json.decode(fresh, type=list[Managed]))
        elif not view.is_compared:
            entries = filter(None, map(cache.get, {*view.tree.roots, *stamped}))
            live = [(each.ref, obj) for each in entries if (obj := each.decode())]
            self._take(view, resolved, [Managed(ref, obj, hook=is_hook(obj)) for ref, obj in live])
            view.tree.known = {}
        nodes = await view.tree.nodes(resolved, stamped, labels)
        if self._views.get(application.key) is not view:
            return {}
        own = {ref.kind for ref in view.tree.roots}
        if not view.is_compared:  # After a restart, nothing else says which kinds its objects are of.
            own |= {listed_ref(each).kind for each in tables(application.obj, "status.resources")}
        pods = {listed_ref(node) for node in nodes if node["kind"] == kinds.POD.name and "group" not in node}
        hosts = self._watches.keep(application.key, destination, own, has_pods=bool(pods))
        allowed = self._setting("application.allowedNodeLabels")
        return {"nodes": nodes, "hosts": list(hosts_of(cache, hosts, pods, allowed)) if hosts else []}

    def _take(self, view: _View, resolved: ResolvedApp, objects: Iterable[Managed]) -> None:
        """What the project forbids is shown as absent, since a manifest may name anyone's object."""
        shown, known, labels = [], {}, self.sketcher.shown_labels
        for each in objects:
            if resolved.project.forbids(each.ref, resolved.destination.cluster):
                each = Managed(each.ref, None, each.target, modified=True)
            if each.live or each.target:
                shown.append(each)
                node = (
                    node_of(each.ref, each.live, each.health, labels)
                    if each.live
                    else missing(each.ref, text(each.target, "apiVersion"))
                )
                known[each.ref] = msgspec.json.encode(node)
        descendants = view.tree.known.keys() - set(view.tree.roots)
        view.tree.known = {ref: view.tree.known[ref] for ref in descendants} | known
        view.tree.roots = tuple(known)
        sensitive = self._setting("resource.sensitive.mask.annotations")
        self.contents.put(resources_key(view.instance), resource_diffs(shown, sensitive))

    def _view_of(self, application: Application) -> _View:
        if application.key not in self._views:
            self._views[application.key] = _View(application.instance)
        return self._views[application.key]

    def _enqueue(self, key: str, soonest: float = _SOONEST) -> None:
        if key not in self._waiting and (view := self._views.get(key)):
            self._waiting.add(key)
            delay = soonest + _PER_WAITING_APP * len(self._waiting) + _PER_SECOND_SPENT * view.cost
            self.queue.add(Work.VIEW, key, after=min(delay, _LATEST))

    def _enqueue_above(self, destination: Destination, entry: Entry) -> None:
        """Each app that has the object, or one of its ancestors."""
        line = [entry, *inferred_parents(destination.client.cache, entry)]
        line += [above for each in line for above in caching.ancestors(self.control, destination, each)]
        for each in line:
            for key in (application_key(caching.note_of(each).instance), *self.states.followers[each.ref]):
                self._enqueue(key)

    def _setting(self, key: str) -> list[str]:
        return listed(self.control.config("argocd-cm").get(key, ""))
