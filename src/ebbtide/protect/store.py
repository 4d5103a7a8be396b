"""The cluster as the webhook's answers read it."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Set
from typing import Protocol

from ebbtide.kube import Entry
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.objects import Obj, labels_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.tracking import Tracking

_FLUX = (Kind("kustomize.toolkit.fluxcd.io", "Kustomization"), kinds.HELM_RELEASE)


class Store(Protocol):
    """A cluster's entries. `refs` has only the kinds that are known to be current."""

    @property
    def discovery(self) -> Discovery: ...

    @property
    def refs(self) -> Mapping[Kind, Collection[Ref]]: ...

    def get(self, ref: Ref) -> Entry | None: ...

    def find(self, key: Hashable) -> Set[Ref]: ...


def body_of(store: Store, ref: Ref) -> Obj:
    """Empty if there is no such object."""
    return ((entry := store.get(ref)) and entry.decode()) or {}


def deployers(store: Store, ref: Ref) -> Iterator[Ref]:
    """The Applications, Kustomizations and HelmReleases that the object says it is of."""
    obj = body_of(store, ref)
    labels = labels_of(obj)
    instance = (Tracking().owner(ref, obj) or Tracking("label").owner(ref, obj)).partition("@")[0]
    namespace, _, name = instance.rpartition("_")
    for application in store.refs.get(kinds.APPLICATION, ()) if name else ():
        if application.name == name and namespace in ("", application.namespace):
            yield application
    for kind in _FLUX:
        named = kind.ref(str(labels.get(f"{kind.group}/namespace")), str(labels.get(f"{kind.group}/name")))
        if store.get(named):
            yield named


def applications_of(store: Store, ref: Ref) -> list[Ref]:
    return [each for each in deployers(store, ref) if each.kind == kinds.APPLICATION]
