"""Applications that a parent or a set is about to delete. Their objects count as leaving already.

A restart loses nothing here: each parent's plan, and each set's status, gives its entry again.
"""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.sets.applicationset import ApplicationSet
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.objects import Obj, uid_of
from ebbtide.model.refs import Ref


@dataclass(frozen=True)
class SetRemoval:
    """What one set has decided. Applications go by key."""

    appset: ApplicationSet  # As it was then.
    leaving: Mapping[str, Obj]  # With those that someone else has marked.
    gone: Mapping[str, Obj] = field(default_factory=dict)  # A step's percentage still counts these.
    markable: Set[str] = frozenset()  # Those to be marked for deletion when their step comes.
    held: Mapping[str, str] = field(default_factory=dict)  # Why some may not begin, whatever their step.


class PendingDeletions:
    def __init__(self, control: ControlPlane, on_change: Callable[[], None] = lambda: None) -> None:
        self._control, self._on_change = control, on_change
        self.by_set: dict[str, SetRemoval] = {}
        self.by_parent: dict[str, frozenset[str]] = {}  # Of the plans that this replica runs.
        self._elsewhere: Mapping[str, Set[str]] = {}  # Of the other replicas' plans.
        self._parents: MultiIndex[str] = MultiIndex()

    def children(self) -> set[str]:
        return set[str]().union(*self.by_parent.values(), *self._elsewhere.values())

    def parents_of(self, key: str) -> Set[str]:
        """The Applications whose running plans delete it."""
        return self._parents[key]

    def is_let_go(self, application: Application) -> bool:
        """Whether its set has decided that it leaves."""
        removal = self.by_set.get(application.set_key) if self.by_set else None
        return bool(removal and uid_of(removal.leaving.get(application.key, {})) == application.uid)

    def is_pending(self, application: Application) -> bool:
        return bool(self.parents_of(application.key)) or self.is_let_go(application)

    def is_leaving(self, application: Application) -> bool:
        """One that is pending and leaves its objects behind is kept in sync until it is marked."""
        return application.deleting or (self.is_pending(application) and application.cascades)

    def set_children(self, parent: str, deletions: Iterable[Ref] = ()) -> None:
        """Note what a parent's plan deletes on the controller's own cluster."""
        control, children = self._control, set[str]()
        for ref in deletions:
            if ref.kind == RESOURCE.kind:
                children.add(control.key_of(ref))
            elif ref.kind == SET_RESOURCE.kind and (appset := control.sets.get(control.key_of(ref))):
                owned = () if appset.keeps_its_applications else control.owned_by(appset).values()
                children.update(each.key for each in owned)
        children.discard(parent)
        if children != self.by_parent.get(parent, set()):
            self.by_parent.pop(parent, None)
            self.by_parent.update({parent: frozenset(children)} if children else {})
            self._index([parent])

    def set_elsewhere(self, by_parent: Mapping[str, Set[str]]) -> None:
        before, self._elsewhere = self._elsewhere, by_parent
        if before != by_parent:
            self._index({*before, *by_parent})

    def set_removal(self, key: str, removal: SetRemoval | None) -> None:
        if self.by_set.pop(key, None) or removal:
            self.by_set.update({key: removal} if removal else {})
            self._on_change()

    def _index(self, parents: Iterable[str]) -> None:
        for parent in parents:
            self._parents.put(
                parent, sorted({*self.by_parent.get(parent, ()), *self._elsewhere.get(parent, ())})
            )
        self._on_change()
