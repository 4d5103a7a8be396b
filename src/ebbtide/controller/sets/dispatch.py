"""Giving each ApplicationSet a reconciler, and answering what one needs to know of the others."""

import math
import time
from collections.abc import Callable, Coroutine, Set
from contextlib import suppress
from typing import Any

from ebbtide.argo.application import SET_RESOURCE, owning_set
from ebbtide.argo.pushes import Event
from ebbtide.argo.sets.applicationset import SET_REFRESH, ApplicationSet
from ebbtide.argo.sets.generation import concerns
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.generators.answers import Answers
from ebbtide.controller.commons import Commons
from ebbtide.controller.sets.credentials import Credentials
from ebbtide.controller.sets.reconciler import SetReconciler
from ebbtide.controller.store import MANAGER
from ebbtide.model.errors import ClusterError
from ebbtide.model.objects import Obj, dig, ref_of, table, terminating, text
from ebbtide.sources.urls import normalise_url

_PATIENCE = 10.0  # Seconds for which a removal waits to hear what a new or changed set wants.
_URGENT = ("metadata.uid", "metadata.deletionTimestamp", "spec")
# What a set may have to act on at once, in itself or one of its Applications. The rest is how that fares.
_MORE_THAN_NEWS = (
    *_URGENT,
    *(f"metadata.{key}" for key in ("labels", "annotations", "finalizers", "ownerReferences")),
)


class Sets:
    def __init__(
        self,
        commons: Commons,
        spawn: Callable[[Coroutine[Any, Any, None]], None],
        leads: Callable[[], bool],
        *,
        beside_argocd: bool,
    ) -> None:
        self._commons, self._control, self._spawn, self._beside = (
            commons,
            commons.control,
            spawn,
            beside_argocd,
        )
        self._reconcilers: dict[str, SetReconciler] = {}
        self._answers, self.leads = Answers(), leads
        self.credentials = Credentials(
            self._control,
            self._tied,
            holds=not beside_argocd,
            writes=lambda: leads() and not commons.store.read_only,
        )

    def wake(self, name: str) -> None:
        if name not in self._reconcilers and name in self._control.sets:
            self._reconcilers[name] = SetReconciler(
                self._commons, name, self._answers, self, takes=not self._beside
            )
            self._spawn(self._reconcile(name))
        if reconciler := self._reconcilers.get(name):
            reconciler.wake()

    def refresh(self, name: str, max_age: float = 0) -> None:
        """Have it run its generators again."""
        self.wake(name)
        if reconciler := self._reconcilers.get(name):
            reconciler.generating.again(max_age)

    def changed(self, name: str, old: Obj | None, new: Obj | None) -> None:
        """Every change wakes it. There is no filter that could overlook a deletion."""
        if self.leads() and name in self._reconcilers and _is_only_news(old, new):
            self._reconcilers[name].wake_soon()  # The leader wrote that status itself.
        else:
            self.wake(name)
        if any(dig(old, path) != dig(new, path) for path in _URGENT) and name in self._reconcilers:
            self._reconcilers[name].interrupt()
            self.credentials.wake()
        if dig(old, "metadata.annotations") != dig(new, "metadata.annotations") or new is None:
            # They take their options for deletion from it, and once it has gone, wait for no turn.
            for app, obj in list(self._control.applications.items()):
                if owning_set(obj)[0] == name and (terminating(obj) or self._commons.doomed_by(app)):
                    self._commons.wake(app)

    def application_changed(self, name: str, old: Obj | None, new: Obj | None) -> None:
        concerned = {owning_set(obj)[0] for obj in (old, new) if obj}
        concerned |= {other for other, each in self._reconcilers.items() if each.wants(name)}
        only_news = _is_only_news(old, new)
        for other in filter(None, concerned):
            if only_news and other in self._reconcilers:
                self._reconcilers[other].wake_soon()
            else:
                self.wake(other)
        if any(dig(old, path) != dig(new, path) for path in ("spec.destination", "metadata.ownerReferences")):
            self.credentials.wake()

    def settings_changed(self) -> None:
        for name in list(self._control.sets):
            self.refresh(name, math.inf)
        self.credentials.wake()

    def on_event(self, event: Event) -> None:
        for name in [name for name, obj in self._control.sets.items() if concerns(obj, event)]:
            if self.leads():
                self.refresh(name)
            else:
                self._spawn(self._ask_for_refresh(name))

    async def _ask_for_refresh(self, name: str) -> None:
        patch = {"metadata": {"annotations": {SET_REFRESH: "true"}}}
        with suppress(ClusterError):  # It is polled too.
            await self._control.client.patch(
                SET_RESOURCE, self._control.namespace, name, patch, manager=MANAGER
            )

    def heard(self) -> None:
        self.credentials.wake()
        for reconciler in self._reconcilers.values():
            if reconciler.awaits_confirmation:  # The set that has answered may want those apps.
                reconciler.wake()

    def consult(self, appset: ApplicationSet) -> None:
        """One commit, or one change of a cluster's labels, may move an app from that set to another."""
        repositories = _repositories(appset.obj)
        for name, reconciler in self._reconcilers.items():
            if name != appset.name and name in self._control.sets:
                shares_one = not repositories.isdisjoint(_repositories(self._control.sets[name]))
                reconciler.consult(0 if shares_one else math.inf)

    def heir_of(self, application: str, but: str) -> ApplicationSet | None:
        for name, reconciler in self._reconcilers.items():
            obj = self._control.sets.get(name)
            if name != but and obj and not terminating(obj) and reconciler.wants(application):
                return self._control.view(obj)
        return None

    def are_unsettled(self, appset: ApplicationSet, since: float) -> bool:
        """Whether another set, perhaps this one under a new name, has yet to say and make what it wants."""
        recent = time.monotonic() - _PATIENCE
        if any(
            each.is_unsettled(recent, consulted=not appset.deleting)
            for name, each in self._reconcilers.items()
            if name != appset.name
        ):
            return True
        parent = self._control.application(
            self._control.settings.tracking.owner(ref_of(appset.obj), appset.obj)
        )
        siblings = parent.children(SET_RESOURCE.kind) if parent and since > recent else ()
        return any(name not in self._control.sets for name in siblings)

    def _tied(self, name: str, secret: str) -> Set[str] | None:
        if terminating(self._control.sets[name]):
            return frozenset()  # Its apps are going anyway.
        generation = self._reconcilers[name].generating.generation if name in self._reconcilers else None
        return generation.tied.get(secret) if generation else None

    async def _reconcile(self, name: str) -> None:
        try:
            await self._reconcilers[name].run()
        finally:
            del self._reconcilers[name]
            self._commons.metrics.forget_set(name)


def _is_only_news(old: Obj | None, new: Obj | None) -> bool:
    return old is not new and all(dig(old, path) == dig(new, path) for path in _MORE_THAN_NEWS)


def _repositories(appset: Obj) -> set[str]:
    found = tree.walk(table(appset, "spec"))
    return {normalise_url(text(fields, "repoURL")) for name, fields in found if name == "git"}
