"""What a cluster's cache keeps of each object for the sake of the trees, and under which keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ebbtide.argo.scripts import Scripts
from ebbtide.argo.values import listed
from ebbtide.controller.argocd_cache.nodes import node_of
from ebbtide.controller.argocd_cache.pods import Placement, placement_of
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.kube import Cache, Entry
from ebbtide.kube.informer import compressed
from ebbtide.lua.verdicts import unscripted
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, annotation, text, texts
from ebbtide.model.refs import Kind, Ref

# Argo CD shows some objects under a parent although they have no owner reference to it. Each of the two
# is indexed under one of these words, followed by the same text.
_PARENT, _CHILD = "parent of ", "child of "
_OPERATOR_GROUP = Kind("operators.coreos.com", "OperatorGroup")
_SERVICE_VERSION = Kind("operators.coreos.com", "ClusterServiceVersion")


class Sketch(NamedTuple):
    """Kept of a Pod, and of an object that has a parent. Its node is made later where a body is at hand."""

    node: bytes | None = None  # As JSON.
    body: bytes | None = None  # For a health check in Lua, which cannot be run in a watch's handler.
    placement: Placement | None = None


def by_host(name: str) -> str:
    return f"host {name}"


@dataclass(frozen=True)
class Sketcher:
    control: ControlPlane
    scripts: Scripts

    @property
    def shown_labels(self) -> list[str]:
        return listed(self.control.config("argocd-cm").get("resource.customLabels", ""))

    @property
    def premises(self) -> object:
        """When these change, every sketch must be made again."""
        return self.shown_labels, self.control.settings.customizations.health

    def sketch(self, ref: Ref, obj: Obj, *, whole: bool) -> tuple[Sketch | None, tuple[str, ...]]:
        """With further keys for the index. `whole` says that the cache keeps the object's body anyway."""
        owned = bool(obj["metadata"].get("ownerReferences"))
        keys = tuple(_links(ref, obj, owned))
        placement = placement_of(obj) if ref.kind == kinds.POD else None
        has_parent = owned or any(key.startswith(_CHILD) for key in keys)
        if placement and placement.host:
            keys += (by_host(placement.host),)
        if whole or not has_parent:
            return placement and Sketch(placement=placement), keys
        if ref.kind != kinds.SECRET and self.scripts.has_check(self.control.settings, ref.kind):
            return Sketch(body=compressed(obj), placement=placement), keys
        node = node_of(ref, obj, unscripted(obj), self.shown_labels)
        return Sketch(node=msgspec.json.encode(node), placement=placement), keys


def inferred_children(cache: Cache, entry: Entry) -> Iterator[Entry]:
    return _linked(cache, entry, _PARENT, _CHILD)


def inferred_parents(cache: Cache, entry: Entry) -> Iterator[Entry]:
    return _linked(cache, entry, _CHILD, _PARENT)


def _linked(cache: Cache, entry: Entry, own: str, other: str) -> Iterator[Entry]:
    for key in entry.keys:
        if isinstance(key, str) and key.startswith(own):
            yield from filter(None, map(cache.get, cache.find(other + key.removeprefix(own))))


def _links(ref: Ref, obj: Obj, owned: bool) -> Iterator[str]:
    def link(side: str, kind: Kind, name: str) -> str:
        return f"{side}{kind.name} {ref.namespace}/{name}"

    if ref.kind in (kinds.SERVICE, kinds.SERVICE_ACCOUNT, _OPERATOR_GROUP):
        yield link(_PARENT, ref.kind, ref.name)
    elif ref.kind == kinds.STATEFUL_SET:
        for template in texts(obj, "spec.volumeClaimTemplates.metadata.name"):
            yield link(_PARENT, ref.kind, f"{template}-{ref.name}")
    elif ref.kind == kinds.CLAIM and (parts := ref.name.rpartition("-"))[2].isdecimal():
        yield link(_CHILD, kinds.STATEFUL_SET, parts[0])
    elif ref.kind == kinds.ENDPOINTS and not owned:
        yield link(_CHILD, kinds.SERVICE, ref.name)
    elif ref.kind == kinds.SECRET and text(obj, "type") == "kubernetes.io/service-account-token":
        yield link(_CHILD, kinds.SERVICE_ACCOUNT, annotation(obj, "kubernetes.io/service-account.name"))
    elif ref.kind == _SERVICE_VERSION and (group := annotation(obj, "olm.operatorGroup")):
        yield link(_CHILD, _OPERATOR_GROUP, group)
