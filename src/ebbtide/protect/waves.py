"""The order in which Argo CD removes objects. It turns to a wave only when the one above has gone."""

from itertools import takewhile

from ebbtide.model.annotations import helm_keeps
from ebbtide.model.applications import listed_ref
from ebbtide.model.finalizers import cascades
from ebbtide.model.grouping import reachable
from ebbtide.model.objects import Obj, annotation, dig, tables, terminating, texts
from ebbtide.model.options import SYNC_OPTIONS, Options
from ebbtide.model.refs import Ref
from ebbtide.needs.index import owners_named
from ebbtide.plan.goals.hooks import wave_of
from ebbtide.protect.entries import note_of
from ebbtide.protect.store import Store, applications_of, body_of


def memberships(store: Store, ref: Ref) -> dict[Ref, Ref]:
    """Each Application above the object, the nearest first, and the member by which it has the object."""
    above = reachable([ref], lambda each: applications_of(store, each) or _owners(store, each))
    return {application: each for each in above for application in applications_of(store, each)}


def goes_later(store: Store, holder: Ref, ref: Ref) -> bool:
    """Whether Argo CD is removing both, and will not ask to delete the holder until the object has gone."""
    theirs = memberships(store, holder)
    for application, member in memberships(store, ref).items():
        if (other := theirs.get(application)) is None:
            continue
        app, ours, later = (body_of(store, each) for each in (application, member, other))
        between = takewhile(application.__ne__, theirs)
        if terminating(later) or not all(_deletes(store, each, theirs[each]) for each in between):
            return False
        if terminating(app):
            return _deletes(store, application, other) and wave_of(later) < wave_of(ours)
        operation = app.get("operation") or {}
        if options_for(operation, later).off("Prune"):
            return False
        pruned = out_of_sync(operation) if dig(operation, "sync.prune") else {}
        if pruned.get(member) and pruned.get(other) and not is_pruned_last(operation, ours):
            return is_pruned_last(operation, later) or wave_of(later) < wave_of(ours)
    return False


def out_of_sync(operation: Obj) -> dict[Ref, bool]:
    """What a sync under way has yet to deal with, and whether that is by pruning."""
    return {listed_ref(each): each.get("requiresPruning", False) for each in tables(operation, "outOfSync")}


def options_for(operation: Obj, obj: Obj) -> Options:
    return Options.parse([*texts(operation, "sync.syncOptions"), annotation(obj, SYNC_OPTIONS)])


def is_pruned_last(operation: Obj, obj: Obj) -> bool:
    return options_for(operation, obj).on("PruneLast")


def _deletes(store: Store, application: Ref, member: Ref) -> bool:
    obj = body_of(store, member)
    kept = Options.of(obj).off("Delete") or helm_keeps(obj)
    return not kept and cascades(body_of(store, application))


def _owners(store: Store, ref: Ref) -> list[Ref]:
    if claim := note_of(store.get(ref)).claim:
        return [claim]
    return owners_named(store.discovery, ref, body_of(store, ref))
