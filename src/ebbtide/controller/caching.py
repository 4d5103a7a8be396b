"""What the controller watches on a destination, and what it keeps of each object."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from sys import intern
from typing import NamedTuple

from ebbtide.controller.argocd_cache.indexing import Sketch, Sketcher
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.destinations import Destination
from ebbtide.controller.refreshes.summary import NOTHING, Summary, summary_of
from ebbtide.engine.indexing import keys_of
from ebbtide.kube import Cache, Entry, Informer, Selection
from ebbtide.kube.informer import Transform, compressed
from ebbtide.model import kinds
from ebbtide.model.objects import Obj, kind_of, labels_of, resource_version_of, tables, text, uid_of
from ebbtide.model.record import APP_LABEL
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.keys import by_owner
from ebbtide.tasks import gather

# Watched on every destination: for records, for new kinds, and for what `status.summary` shows.
_ALWAYS = (kinds.SECRET, kinds.NAMESPACE, kinds.CRD, kinds.POD, kinds.REPLICA_SET, kinds.INGRESS)
_KEPT_WHOLE = {kinds.NAMESPACE, kinds.APPLICATION, kinds.APPLICATION_SET}
_METADATA_ONLY = {kinds.CRD, kinds.NODE}  # They run to tens of megabytes.
_PATIENCE = 15.0  # Seconds for which a first list is awaited. Until it arrives, objects are read live.


class Note(NamedTuple):
    """Kept of an object that has an app, an owner or a part in a summary."""

    instance: str = ""
    owners: tuple[Ref, ...] = ()  # Each under the object's own namespace, though it may have none.
    summary: Summary = NOTHING
    sketch: Sketch | None = None  # Only with `--redis`.

    def has_same_parents(self, other: "Note") -> bool:
        return (self.instance, self.owners) == (other.instance, other.owners)


_PLAIN = Note()


def transform(control: ControlPlane, server: str, sketcher: Sketcher | None = None) -> Transform:
    """Bodies are kept only of apps' objects and records, so nobody else's Secrets stay in memory."""

    def entry_of(ref: Ref, obj: Obj) -> Entry:
        instance = intern(control.settings.tracking.owner(ref, obj))
        if instance and control.settings.excludes(ref.kind, server):
            instance = ""
        references = tables(obj, "metadata.ownerReferences")
        owners = tuple(kind_of(each).ref(ref.namespace, text(each, "name")) for each in references)
        whole = bool(instance) or ref.kind in _KEPT_WHOLE or APP_LABEL in labels_of(obj)
        whole &= ref.kind not in _METADATA_ONLY
        body, keys = compressed(obj) if whole else None, keys_of(ref, obj, instance)
        sketch, further_keys = sketcher.sketch(ref, obj, whole=whole) if sketcher else (None, ())
        note = Note(instance, owners, summary_of(obj), sketch)
        return Entry(ref, uid_of(obj), resource_version_of(obj), body, keys + further_keys, note)

    return entry_of


def note_of(entry: Entry | None) -> Note:
    return entry.note if entry and isinstance(entry.note, Note) else _PLAIN


def watch(
    control: ControlPlane, destination: Destination, holder: object, wanted: Iterable[Kind]
) -> list[Informer]:
    """The informers of those kinds, as far as the cluster serves them and argocd-cm does not exclude them."""
    cluster, found = destination.cluster, list[Informer]()
    for kind in wanted:
        resource = destination.last_discovery.find(kind)
        if (
            resource
            and {"list", "watch"} <= resource.verbs
            and not control.settings.excludes(kind, cluster.server)
        ):
            for namespace in (resource.namespaced and cluster.namespaces) or ("",):
                selection = Selection(resource, namespace, kind in _METADATA_ONLY, indexed=True)
                found.append(destination.client.cache.watch(holder, selection))
    return found


async def watch_for(
    control: ControlPlane, destination: Destination, key: str, wanted: Iterable[Kind], *, only: bool = False
) -> bool:
    """Have those kinds watched for an Application, and with `only`, no others. False if some cannot be."""
    informers = watch(control, destination, key, wanted)
    if only:
        destination.client.cache.release(key, keeping={informer.selection for informer in informers})
    shared = [] if only else watch(control, destination, destination, _ALWAYS)
    if unsettled := [informer for informer in (*informers, *shared) if not informer.settled.is_set()]:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await gather(informer.settled.wait() for informer in unsettled)
    return all(informer.is_current for informer in informers)


def descendants(cache: Cache, uid: str) -> Iterator[Entry]:
    return filter(None, map(cache.get, cache.find(by_owner(uid))))


def ancestors(control: ControlPlane, destination: Destination, entry: Entry) -> list[Entry]:
    """The kinds of missing owners are watched from then on, which finds an operator's Pods at any depth."""
    cache, line = destination.client.cache, [entry]
    for each in line:
        for ref in note_of(each).owners:
            owner = cache.get(ref) or cache.get(ref._replace(namespace=""))
            if owner is None:
                watch(control, destination, destination, [ref.kind])
            elif owner not in line:
                line.append(owner)
    return line[1:]
