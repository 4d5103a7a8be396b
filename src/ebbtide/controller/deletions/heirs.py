"""An Application that is renamed leaves its objects to its successor, so it waits to hear what that wants."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application, owning_set
from ebbtide.argo.status import is_current
from ebbtide.controller.commons import Commons
from ebbtide.model import kinds
from ebbtide.model.applications import listed_objects
from ebbtide.model.objects import Obj, dig, ref_of, terminating, text, texts
from ebbtide.model.refs import Ref


class Awaited(NamedTuple):
    """An Application or set that may turn out to want a leaving app's objects."""

    name: str
    reason: str


def awaited_successor(commons: Commons, application: Application) -> Awaited | None:
    """Decided by the state of the other Applications alone, so no wait is too long for it."""
    others = commons.others
    for other in filter(None, map(commons.control.application, sorted(others.unheard - {application.name}))):
        if _is_rival(commons, application, other) and not _has_failed(other.obj):
            return Awaited(other.name, f"Application {other.name} has yet to be compared")
    for other in filter(None, map(commons.control.application, sorted(others.unheard | others.failing))):
        # The status outlasts a restart of the controller, though what it had read of the source does not.
        shared = set(listed_objects(other.obj, wanted=True)).intersection(application.resources)
        shared = {ref for ref in shared if ref.kind not in kinds.CONTAINERS}  # Records say who shares those.
        if shared and other.name != application.name and _is_rival(commons, application, other):
            return Awaited(other.name, f"Application {other.name} cannot be compared")
    parent = _pruning_ancestor(commons, application)
    return next(_Newcomers(commons, application, parent).below(parent), None) if parent else None


def _is_rival(commons: Commons, application: Application, other: Application) -> bool:
    """Whether it stays, and may deploy to the same cluster."""
    ours, theirs = map(commons.control.known_cluster, (application, other))
    elsewhere = ours and theirs and ours.server != theirs.server
    return not (elsewhere or other.deleting or commons.doomed_by(other.name))


def _has_failed(obj: Obj) -> bool:
    return text(obj, "status.sync.status") == "Unknown"


def _parent_of(commons: Commons, obj: Obj) -> Obj | None:
    control = commons.control
    if appset := owning_set(obj)[0]:
        return control.sets.get(appset)
    return control.applications.get(control.settings.tracking.owner(ref_of(obj), obj))


def _pruning_ancestor(commons: Commons, application: Application) -> Obj | None:
    """The Application that stays, and no longer wants this one or whatever this one came of."""
    line = [application.obj]
    while (parent := _parent_of(commons, line[-1])) and not any(parent is each for each in line):
        child, ref = ref_of(line[-1]), ref_of(parent)
        if ref.kind == RESOURCE.kind and not (terminating(parent) or commons.doomed_by(ref.name)):
            doomed = any(ref.name in commons.doomed_by(ref_of(each).name) for each in line)
            return parent if doomed or child not in listed_objects(parent, wanted=True) else None
        line.append(parent)
    return None


class _Newcomers:
    """The Applications and sets below one parent that have yet to say what they want."""

    def __init__(self, commons: Commons, leaving: Application, parent: Obj) -> None:
        self._commons, self._leaving, control = commons, leaving, commons.control
        self._since = text(parent, "status.operationState.startedAt")
        self._seen = {ref_of(parent)}
        self._children: dict[Ref, list[Obj]] = defaultdict(list)
        for obj in (*control.applications.values(), *control.sets.values()):
            if above := _parent_of(commons, obj):
                self._children[ref_of(above)].append(obj)

    def below(self, parent: Obj) -> Iterator[Awaited]:
        yield from self._unborn(parent)
        for child in self._children[ref_of(parent)]:
            ref = ref_of(child)
            if ref in self._seen or terminating(child):
                continue
            self._seen.add(ref)
            if ref.kind == SET_RESOURCE.kind:
                if self._is_new(child) and not self._has_generated(child):
                    yield Awaited(ref.name, f"ApplicationSet {ref.name} has yet to make its Applications")
                yield from self.below(child)
            elif not self._commons.doomed_by(ref.name):
                if self._is_silent(Application(child, ref.namespace)):
                    yield Awaited(ref.name, f"Application {ref.name} has yet to be compared")
                if self._is_new(child):
                    yield from self.below(child)

    def _unborn(self, parent: Obj) -> Iterator[Awaited]:
        control = self._commons.control
        if parent.get("operation") or Application(parent, control.namespace).automated:
            known = {RESOURCE.kind: control.applications, SET_RESOURCE.kind: control.sets}
            for ref in listed_objects(parent, wanted=True):
                if (
                    ref.kind in known
                    and ref.namespace == control.namespace
                    and ref.name not in known[ref.kind]
                ):
                    yield Awaited(ref.name, f"{ref.kind.name} {ref.name} has yet to be created")

    def _is_new(self, obj: Obj) -> bool:
        return text(obj, "metadata.creationTimestamp") >= self._since

    def _has_generated(self, appset: Obj) -> bool:
        conditions = dig(appset, "status.conditions") or ()
        return any((c.get("type"), c.get("status")) == ("ResourcesUpToDate", "True") for c in conditions)

    def _is_silent(self, other: Application) -> bool:
        """One that was broken before the prune began holds it up only if it looks like a successor."""
        leaving = self._leaving
        unattended = other.skips_reconcile and not other.managed
        if other.name == leaving.name or unattended or not _is_rival(self._commons, leaving, other):
            return False
        if other.name in self._commons.others.wants or other.resources:
            return bool(other.resources) and not is_current(other)
        alike = other.destination.namespace == leaving.destination.namespace or not _places(other).isdisjoint(
            _places(leaving)
        )
        return alike or self._is_new(other.obj)


def _places(application: Application) -> set[str]:
    return {
        place for source in application.sources for key in ("path", "chart") for place in texts(source, key)
    }
