"""A snapshot as the causes see it.

They say what they look at, and the case notes whatever of that has not been read. So the reader fetches only
what an answer depends on, and the answer names only those failures that mattered.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime, timedelta
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from ebbtide.argo.values import moment
from ebbtide.explain.why.answer import Cause, Finding, merged
from ebbtide.explain.why.snapshot import Reading, Snapshot
from ebbtide.model import kinds
from ebbtide.model.errors import ApiError
from ebbtide.model.objects import Obj, owner_uids, text, uid_of
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.index import ObjectIndex

P = ParamSpec("P")
T = TypeVar("T")

_DEEPEST = 40


class Case:
    """`explain` gives the findings for one object that is leaving."""

    def __init__(self, snapshot: Snapshot, explain: Callable[["Case", Ref], Iterable[Finding]]) -> None:
        self.snapshot = snapshot
        self.discovery = snapshot.discovery
        self.objects = snapshot.objects
        self.wanted: set[Reading] = set()
        self.unread: dict[Reading, ApiError] = {}
        self.visited: set[Ref] = set()
        self.memory: dict[Hashable, Any] = {}
        self._explain = explain
        self._path: list[Ref] = []

    def follow(self, refs: Iterable[Ref]) -> tuple[Finding, ...]:
        """What these objects wait for in their turn."""
        return merged(finding for ref in sorted(refs) for finding in self._visit(ref))

    def _visit(self, ref: Ref) -> list[Finding]:
        if ref in self._path:
            return [Finding((ref,), Cause.CYCLE, "waiting for the above in turn, so none of them can go")]
        if ref in self.visited:
            return [Finding((ref,), Cause.REPEATED, "see above")]
        if len(self._path) >= _DEEPEST:
            return [Finding((ref,), Cause.UNKNOWN, f"not followed, being more than {_DEEPEST} objects deep")]
        self.visited.add(ref)
        self._path.append(ref)
        found = list(self._explain(self, ref))
        self._path.pop()
        return found

    def read(self, *wanted: Kind, namespace: str = "", whole: bool = False) -> bool:
        """Whether all objects of these kinds are known."""
        known = [self._has(Reading(kind, namespace, "", whole)) for kind in wanted]
        return all(known)

    def read_everything(self, namespace: str = "") -> bool:
        """The metadata of all that is in a namespace, or in the cluster."""
        if ("everything", namespace) not in self.memory:
            self.memory["everything", namespace] = self.read(*self.kinds_in(namespace), namespace=namespace)
        return bool(self.memory["everything", namespace])

    def kinds_in(self, namespace: str) -> list[Kind]:
        return [
            r.kind
            for r in self.discovery.preferred()
            if {"list", "delete"} <= r.verbs
            and r.kind not in kinds.EVENTS
            and (r.namespaced or not namespace)
        ]

    def get(self, ref: Ref) -> Obj:
        """As much as is known of the object, which may be nothing."""
        self._has(Reading(*ref, whole=True))
        return self.objects.get(ref, {})

    def has_body(self, ref: Ref) -> bool:
        return bool(self.get(ref)) and ref in self.snapshot.whole

    def lacks(self, ref: Ref) -> bool:
        """Whether the object is known not to exist."""
        return ref not in self.objects and self._has(Reading(*ref))

    def _has(self, reading: Reading) -> bool:
        resource = self.discovery.find(reading.kind)
        if resource is None:
            return True
        namespace = reading.namespace if resource.namespaced else ""
        if reading.name and (resource.namespaced != bool(namespace) or not _is_name(reading.name)):
            return True
        reading = Reading(
            reading.kind, namespace, reading.name, reading.whole and reading.kind not in kinds.CONFIG
        )
        if self.snapshot.covers(reading):
            return True
        if error := self.snapshot.failed.get(reading):
            self.unread[reading] = error
            if error.code == 403 and resource.namespaced and not namespace:
                self._has(reading._replace(namespace=self.snapshot.home))
        else:
            self.wanted.add(reading)
        return False

    def of(self, kind: Kind, namespace: str = "") -> list[Ref]:
        return self._placed.get((kind, namespace), [])

    def within(self, namespace: str) -> list[Ref]:
        return [ref for kind in self.kinds_in(namespace) for ref in self.of(kind, namespace)]

    def children(self, ref: Ref) -> list[Ref]:
        return self._owned.get(uid_of(self.objects[ref]), [])

    def deleted_at(self, ref: Ref) -> datetime | None:
        obj = self.objects.get(ref, {})
        due = moment(text(obj, "metadata.deletionTimestamp"))
        # The timestamp is the end of the grace period.
        return due and due - timedelta(seconds=obj["metadata"].get("deletionGracePeriodSeconds") or 0)

    def waited(self, ref: Ref) -> timedelta:
        return self.snapshot.now - (self.deleted_at(ref) or self.snapshot.now)

    @cached_property
    def index(self) -> ObjectIndex:
        """For the engine's rules. A workload without its spec would seem to run as the default account.

        An Event would seem to need the object that it is about.
        """
        whole = self.snapshot.whole
        known = {
            ref: obj
            for ref, obj in self.objects.items()
            if ref.kind not in kinds.EVENTS and (ref in whole or ref.kind not in kinds.WORKLOADS)
        }
        return ObjectIndex(known, self.discovery, self.snapshot.rules)

    @cached_property
    def _placed(self) -> dict[tuple[Kind, str], list[Ref]]:
        found = defaultdict(list)
        for ref in self.objects:
            for namespace in {"", ref.namespace}:
                found[ref.kind, namespace].append(ref)
        return {place: sorted(refs) for place, refs in found.items()}

    @cached_property
    def _owned(self) -> dict[str, list[Ref]]:
        found = defaultdict(list)
        for ref, obj in self.objects.items():
            for uid in owner_uids(obj) if "ownerReferences" in obj["metadata"] else ():
                found[uid].append(ref)
        return found


def once(work: Callable[Concatenate[Case, P], T]) -> Callable[Concatenate[Case, P], T]:
    """A thousand objects may wait for one controller, which is looked at once."""

    @wraps(work)
    def remembered(case: Case, /, *arguments: P.args, **named: P.kwargs) -> T:
        key = (work, arguments, *named.items())
        if key not in case.memory:
            case.memory[key] = work(case, *arguments, **named)
        return cast(T, case.memory[key])

    return remembered


def _is_name(name: str) -> bool:
    return name not in (".", "..") and "/" not in name and "%" not in name
