"""What the reconcilers of all Applications share, and what each knows of the others."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import partial

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.controller.deletions.turns import Turns
from ebbtide.controller.descendants import Descendants
from ebbtide.controller.destinations import Destination
from ebbtide.controller.metrics import Metrics
from ebbtide.controller.pace import Pace
from ebbtide.controller.resolving import ResolvedApp, Resolver
from ebbtide.controller.store import Store
from ebbtide.controller.syncs.neighbours import Neighbours
from ebbtide.controller.syncs.summary import Summary
from ebbtide.controller.watches import Watches
from ebbtide.kube import Unreachable
from ebbtide.model.objects import Obj
from ebbtide.model.refs import Ref


class Commons:
    """Applications go by name here, since they all live in one namespace."""

    def __init__(
        self,
        resolver: Resolver,
        store: Store,
        metrics: Metrics,
        wake: Callable[[str, float | None], None],
        wake_set: Callable[[str], None] | None,
    ) -> None:
        self.resolver, self.control, self.store, self.metrics, self._wake = (
            resolver,
            resolver.control,
            store,
            metrics,
            wake,
        )
        self.others = Neighbours(wake)
        self.turns = Turns(self.control, self.wake, wake_set)
        self.pace = Pace()
        self.doomed: dict[str, set[str]] = {}  # By parent, the children that its running plan deletes.
        self._doomed_elsewhere: Mapping[str, Set[str]] = {}  # The same, of other replicas.
        self._watches: dict[Destination, Watches] = {}
        self._descendants: dict[Destination, Descendants] = {}
        self._following: dict[str, Destination] = {}

    def wake(self, name: str, max_age: float | None = None) -> None:
        """Have an Application looked at again, and with `max_age`, its revisions resolved again."""
        self._wake(name, max_age)

    async def resolved(
        self, application: Application, sources: list[Obj] | None = None, *, leaving: bool = False
    ) -> ResolvedApp:
        try:
            resolved = await ResolvedApp.of(self.resolver, application, sources, leaving=leaving)
            version, _ = await resolved.destination.served()
        except Unreachable:
            self.metrics.cluster(application.destination.server or application.destination.name, False)
            raise
        self.metrics.cluster(resolved.destination.cluster.server, True, version)
        return resolved

    async def report_withheld(self, application: Application, warnings: Sequence[str]) -> None:
        self.metrics.withheld(application.obj, len(warnings))
        if warnings:
            await self.store.announce(application, "ResourcesWithheld", "; ".join(warnings), warning=True)

    def neighbours(self, resolved: ResolvedApp) -> Mapping[str, Set[Ref] | None]:
        return self.others.around(resolved, self.control.applications.keys())

    def strays(self, resolved: ResolvedApp) -> tuple[Ref, ...]:
        watches = self._watches.get(resolved.destination)
        return tuple(sorted(watches.strays.get(resolved.application.name, ()))) if watches else ()

    async def follow(
        self,
        resolved: ResolvedApp,
        objects: Mapping[Ref, Obj | None],
        since: float,
        *,
        new_kinds: bool,
        closely: Set[Ref] = frozenset(),
    ) -> None:
        name, destination = resolved.application.name, resolved.destination
        if self._following.get(name) is not destination:
            self.unfollow(name)
        self._following[name] = destination
        if destination not in self._watches:
            server = destination.cluster.server
            self._watches[destination] = Watches(
                self.resolver, destination, self.wake, lambda kind: self.metrics.cluster_event(server, kind)
            )
            self._descendants[destination] = Descendants(
                destination, lambda kind: self.control.settings.excludes(kind, server), self.wake
            )
        await self._watches[destination].follow(name, objects, since, new_kinds=new_kinds, closely=closely)

    async def summarise(self, resolved: ResolvedApp, objects: Sequence[Obj]) -> Summary:
        """The images and addresses of a followed app's objects and their descendants."""
        application, descendants = resolved.application, self._descendants.get(resolved.destination)
        if descendants is None:  # The app was let go of while it was compared.
            return Summary.stored_in(application.obj)
        forbids = partial(resolved.project.forbids, cluster=resolved.destination.cluster)
        return await descendants.summarise(application.name, application.obj, objects, forbids)

    def is_watched(self, name: str) -> bool:
        return name in self._following and self._watches[self._following[name]].covers(name)

    def forget(self, name: str) -> None:
        """It is leaving, or is no longer this controller's."""
        self.unfollow(name)
        self.resolver.repositories.release(name)

    def unfollow(self, name: str) -> None:
        if destination := self._following.pop(name, None):
            self._watches[destination].forget(name)
            self._descendants[destination].forget(name)
            if destination not in self._following.values():
                del self._watches[destination]
                self._descendants.pop(destination).close()

    def doom(self, resolved: ResolvedApp, deletions: Iterable[Ref]) -> None:
        """Note the Applications that a parent is about to delete: their objects count as leaving already."""
        namespace = self.control.namespace if resolved.destination.is_home else None
        here = [ref for ref in deletions if ref.namespace == namespace]
        children = {ref.name for ref in here if ref.kind == RESOURCE.kind}
        for ref in here:
            if ref.kind == SET_RESOURCE.kind and ref.name in self.control.sets:
                appset = self.control.view(self.control.sets[ref.name])
                owned = (name for name, obj in self.control.applications.items() if appset.owns(obj))
                children.update(() if appset.keeps_its_applications else owned)
        self.spare(resolved.application.name, children - {resolved.application.name})

    def spare(self, parent: str, but: Set[str] = frozenset()) -> None:
        for child in self.doomed.pop(parent, set()) ^ but:
            self.wake(child)
        if but:
            self.doomed[parent] = set(but)

    def hear_of_doomed(self, doomed: Mapping[str, Set[str]]) -> None:
        before, self._doomed_elsewhere = self._doomed_elsewhere, doomed
        for child in set[str]().union(*before.values()) ^ set[str]().union(*doomed.values()):
            self.wake(child)

    def doomed_by(self, name: str) -> list[str]:
        """Its parents that are about to delete it, a set among them."""
        known = (*self.doomed.items(), *self._doomed_elsewhere.items())
        parents = [parent for parent, children in known if name in children]
        return parents + self.turns.doomed_by(name)
