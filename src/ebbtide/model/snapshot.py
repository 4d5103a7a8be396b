"""Everything that the planner knows about a cluster."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj
from ebbtide.model.plan import Leftover
from ebbtide.model.record import Outcome, Record
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.tracking import Tracking


@dataclass(frozen=True, slots=True)
class Trial:
    """What dry runs said about changing one live object."""

    result: Obj | None = field(default=None, repr=False)  # The object as an apply would leave it.
    refusal: ApiError | None = None
    # The same, once the fields of its earlier managers have gone too, and after a whole-object update.
    adopted: Obj | None = field(default=None, repr=False)
    replaced: Obj | None = field(default=None, repr=False)
    client_side: bool = False  # The result is not that of a server-side apply.
    leftovers: tuple[Leftover, ...] = field(default=(), repr=False)  # What had to be removed first.


class ChildData(NamedTuple):
    """A claim whose data goes with an Application. If that could not be planned, perhaps the Application."""

    claim: Ref
    certain: bool = True
    allowed: bool = False  # By the options of that Application, or of its objects.


class Child(NamedTuple):
    """What follows from deleting an Application, whose own controller then deletes its objects."""

    data: tuple[ChildData, ...] = ()
    needs: tuple[Ref, ...] = ()  # Other leaving Applications, whose objects its own need.


@dataclass(frozen=True, slots=True)
class Progress:
    """What the running operation has done so far, for when it plans again."""

    started: bool = False
    applied: Set[Ref] = frozenset()
    ready: Set[Ref] = frozenset()
    deleted: Set[Ref] = frozenset()
    refused: Mapping[Ref, ApiError] = field(default_factory=dict)  # Writes that admission or quota refused.


@dataclass(frozen=True, slots=True)
class Snapshot:
    discovery: Discovery
    objects: Mapping[Ref, Obj] = field(default_factory=dict, repr=False)
    # Lists that failed, with the reason. An empty namespace means all of them.
    unread: Mapping[tuple[Kind, str], str] = field(default_factory=dict)
    # Every app's record, by instance name, or None where they could not all be read.
    records: Mapping[str, Record] | None = field(default_factory=dict)
    records_error: str = ""
    # The instance names that Argo CD's Applications may use, or None where they could not be read.
    argo_apps: Set[str] | None = frozenset()
    trials: Mapping[Ref, Trial] = field(default_factory=dict)
    # What a dry run of creating the object afresh objected to. None means nothing.
    proofs: Mapping[Ref, ApiError | None] = field(default_factory=dict)
    # Why new objects failed their dry run, which only a sync that prunes tries; and for those that fail only
    # because of objects that it prunes, those objects.
    objections: Mapping[Ref, ApiError] = field(default_factory=dict)
    rivals: Mapping[Ref, tuple[Ref, ...]] = field(default_factory=dict)
    # What users' scripts said: the kinds that they judge, each object's health, and paths to ignore.
    judged: Set[Kind] = frozenset()
    healthy: Mapping[Ref, bool] = field(default_factory=dict)
    failed_hooks: Set[Ref] = frozenset()  # Among the live runs of hooks of those kinds.
    ignored: Mapping[Ref, list[list[str | int]]] = field(default_factory=dict)
    autoscaled: Set[Ref] = frozenset()  # Workloads whose replicas are passing to an autoscaler.
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)  # By UID, of Jobs that have gone.
    # The Jobs that their TTL has removed. `objects` has a stand-in for each.
    expired: Mapping[Ref, Outcome] = field(default_factory=dict)
    children: Mapping[Ref, Child] = field(default_factory=dict)  # For the Applications that are leaving.
    tracking: Tracking = field(default_factory=Tracking)
    progress: Progress = Progress()
    offline: bool = False
    _owners: dict[Ref, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _owned: dict[str, list[Ref]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def owner(self, ref: Ref) -> str:
        """The instance name of the app that has that object, if it exists and any does."""
        if (owner := self._owners.get(ref)) is None:
            if (obj := self.objects.get(ref)) is None:
                return ""
            owner = self._owners[ref] = self.tracking.owner(ref, obj)
        return owner

    def owned_by(self, instance: str) -> list[Ref]:
        """The objects that bear the app's stamp. Ask only once `objects` is complete."""
        for ref in () if self._owned else self.objects:
            self._owned.setdefault(self.owner(ref), []).append(ref)
        return self._owned.get(instance, [])

    def unread_in(self, namespace: str) -> dict[Kind, str]:
        """The kinds that could not be listed in that namespace, or with none, at cluster scope."""
        return {
            kind: reason
            for (kind, where), reason in self.unread.items()
            if where == namespace
            and (resource := self.discovery.find(kind))
            and resource.namespaced == bool(where)
        }
