"""An Application that is renamed leaves its objects to its successor, so it waits to hear what that wants."""

from collections import defaultdict
from collections.abc import Iterator, Set
from functools import cached_property

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, Application
from ebbtide.argo.status import has_been_compared, is_current
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.deletions.pending import PendingDeletions
from ebbtide.model import kinds
from ebbtide.model.applications import listed_objects
from ebbtide.model.objects import Obj, ref_of, tables, terminating, text, texts
from ebbtide.model.refs import Ref
from ebbtide.model.tracking import application_key

_MOST_NAMED = 10


class Successors:
    """Pure. `uncompared` are the Applications whose status this process has yet to bring up to date."""

    def __init__(self, control: ControlPlane, pending: PendingDeletions, uncompared: Set[str]) -> None:
        self._control, self._pending, self._uncompared = control, pending, uncompared

    def awaited_by(self, leaving: Application) -> str:
        """Who may turn out to want its objects. This rests on state alone, so no wait is too long for it."""
        cluster = self._control.known_cluster(leaving)
        unheard = [
            keys for server, keys in self._unheard.items() if not cluster or server in ("", cluster.server)
        ]
        if sum(map(len, unheard)) > _MOST_NAMED:  # Naming one would change the message with each comparison.
            return "one of many Applications has yet to be compared"
        if unheard:
            return f"Application {min(map(min, unheard))} has yet to be compared"
        applications = self._control.applications
        own = (
            ref for ref in leaving.resources if ref.kind not in kinds.CONTAINERS
        )  # Records say who shares those.
        wants = ((key, ref) for ref in own for key in applications.wanting(ref))
        for key in sorted({key for key, ref in wants if self._control.may_want(applications[key], ref)}):
            if _has_failed(applications[key]) and self._is_rival(leaving, applications[key]):
                return f"Application {key} cannot be compared"
        if parent := self._pruning_ancestor(leaving):
            since = text(parent, "status.operationState.startedAt")
            return next(self._newcomers(leaving, parent, since, {ref_of(parent)}), "")
        return ""

    @cached_property
    def _unheard(self) -> dict[str, list[str]]:
        """By the server that they deploy to, where that is known."""
        found = defaultdict(list)
        for other in filter(None, map(self._control.applications.get, self._uncompared)):
            if not (_has_failed(other) or self._is_going(other.obj)):
                cluster = self._control.known_cluster(other)
                found[cluster.server if cluster else ""].append(other.key)
        return found

    @cached_property
    def _children(self) -> dict[Ref, list[Obj]]:
        found, control = defaultdict(list), self._control
        for obj in (*(a.obj for a in control.applications.values()), *(s.obj for s in control.sets.values())):
            if parent := self._parent_of(obj):
                child, above = ref_of(obj), ref_of(parent)
                # Anyone can write a tracking id, so another namespace's parent has to list the child too.
                trusted = child.namespace in (control.namespace, above.namespace)
                if trusted or control.key_of(above) in control.applications.wanting(child):
                    found[above].append(obj)
        return found

    def _is_going(self, obj: Obj) -> bool:
        is_pending = ref_of(obj).kind == RESOURCE.kind and self._pending.is_pending(self._view(obj))
        return is_pending or terminating(obj)

    def _is_rival(self, leaving: Application, other: Application) -> bool:
        """Whether the other stays, and may deploy to the same cluster."""
        ours, theirs = map(self._control.known_cluster, (leaving, other))
        elsewhere = ours and theirs and ours.server != theirs.server
        return not (other.key == leaving.key or elsewhere or self._is_going(other.obj))

    def _parent_of(self, obj: Obj) -> Obj | None:
        control = self._control
        if appset := self._view(obj).set_key:
            return control.sets[appset].obj if appset in control.sets else None
        parent = control.applications.get(application_key(control.settings.tracking.owner(ref_of(obj), obj)))
        return parent.obj if parent else None

    def _pruning_ancestor(self, application: Application) -> Obj | None:
        """The Application that stays, and no longer wants this one or whatever this one came of."""
        line, key_of = [application.obj], self._control.key_of
        while (parent := self._parent_of(line[-1])) and not any(parent is each for each in line):
            child, ref = ref_of(line[-1]), ref_of(parent)
            if ref.kind == RESOURCE.kind and not self._is_going(parent):
                pruned = any(key_of(ref) in self._pending.parents_of(key_of(ref_of(each))) for each in line)
                return (
                    parent if pruned or key_of(ref) not in self._control.applications.wanting(child) else None
                )
            line.append(parent)
        return None

    def _newcomers(self, leaving: Application, parent: Obj, since: str, seen: set[Ref]) -> Iterator[str]:
        """The Applications and sets below a parent that have yet to say what they want."""
        yield from self._unborn(parent)
        for child in self._children[ref_of(parent)]:
            ref, is_new = ref_of(child), text(child, "metadata.creationTimestamp") >= since
            if ref in seen or self._is_going(child):
                continue
            seen.add(ref)
            is_set, key = ref.kind == SET_RESOURCE.kind, self._control.key_of(ref)
            if is_set and is_new and not _has_generated(child):
                yield f"ApplicationSet {key} has yet to make its Applications"
            elif not is_set and self._is_silent(leaving, self._view(child), is_new=is_new):
                yield f"Application {key} has yet to be compared"
            if is_set or is_new:
                yield from self._newcomers(leaving, child, since, seen)

    def _unborn(self, parent: Obj) -> Iterator[str]:
        control = self._control
        if parent.get("operation") or self._view(parent).automated:
            known = {RESOURCE.kind: control.applications.keys(), SET_RESOURCE.kind: control.sets.keys()}
            for ref in listed_objects(parent, wanted=True):
                served = ref.kind in known and control.serves(ref.kind, ref.namespace)
                if served and control.key_of(ref) not in known[ref.kind]:
                    yield f"{ref.kind.name} {control.key_of(ref)} has yet to be created"

    def _is_silent(self, leaving: Application, other: Application, *, is_new: bool) -> bool:
        """One that was broken before the prune began holds it up only if it looks like a successor."""
        if (other.skips_reconcile and not other.managed) or not self._is_rival(leaving, other):
            return False
        if has_been_compared(other):
            return bool(other.resources) and not is_current(other)
        same_namespace = other.destination.namespace == leaving.destination.namespace
        return is_new or same_namespace or not _places(other).isdisjoint(_places(leaving))

    def _view(self, obj: Obj) -> Application:
        return Application(obj, self._control.namespace)


def _has_failed(application: Application) -> bool:
    return text(application.obj, "status.sync.status") == "Unknown"


def _has_generated(appset: Obj) -> bool:
    conditions = tables(appset, "status.conditions")
    return any((c.get("type"), c.get("status")) == ("ResourcesUpToDate", "True") for c in conditions)


def _places(application: Application) -> set[str]:
    return {
        place for source in application.sources for key in ("path", "chart") for place in texts(source, key)
    }
